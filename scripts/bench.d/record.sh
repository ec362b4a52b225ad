#!/usr/bin/env bash
# One cold image of 200 MB through `record`: for a crowd, and beside a direct pull and distribution as a cache.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_stand_in mirror
image=bench/app0:1
row "the image" "$(crane manifest --platform linux/amd64 "$NEAR/$image" | jq '[.layers[].size] | add / 1e6 | floor') MB"

stop_last() { [[ -z ${LAST:-} ]] || { kill "$LAST" && wait "$LAST"; } || true; }

# cold_record UPSTREAM: sets $FROM.
cold_record() {
  stop_last
  rm -rf store requirements
  start_server record record --allow "$1"
  LAST=$PID FROM=$SERVE/${1/:/_}
}

cold_cache() {
  stop_last
  rm -rf cache.data
  REGISTRY_PROXY_REMOTEURL=http://$FAR start_registry cache
  LAST=$PID FROM=$REGISTRY
}

for ((run = 0; run < RUNS; run++)); do
  for way in direct record cache; do
    case $way in
      direct) stop_last && LAST='' FROM=$FAR ;;
      record) cold_record "$FAR" ;;
      cache) cold_cache ;;
    esac
    time_once "times-$way" 'rm -rf pulled' crane pull --insecure --platform linux/amd64 --format=oci "$FROM/$image" pulled
  done
done
medians times-direct
direct=$TOOK
row "far: crane pull, direct" "$TOOK s"
medians times-cache
row "far: through distribution" "$TOOK s, $(ratio "$TOOK" "$direct") times as long"
medians times-record
row "far: through record" "$TOOK s, $(ratio "$TOOK" "$direct") times as long"

# nginx stands in between, to count what upstream sends.
start_files counter . "access_log $WORK/asked; location / { proxy_pass http://$FAR; proxy_buffering off; }"
crowd() {
  : >asked
  # Each checks every digest, and keeps nothing.
  # shellcheck disable=SC2016 # The inner shell expands these.
  seq 50 | quietly xargs -P 50 -I{} bash -ec 'set -o pipefail
    crane manifest --insecure --platform linux/amd64 "$0" | jq -r ".config.digest, .layers[].digest" |
      xargs -I DIGEST crane blob --insecure "${0%:*}@DIGEST" >/dev/null' "$FROM/$image"
  local sent size
  sent=$(awk '$6 == "\"GET" && $7 ~ /blobs/ { sum += $10 } END { printf "%.0f", sum }' asked)
  size=$(crane manifest --platform linux/amd64 "$NEAR/$image" | jq '[.config.size, .layers[].size] | add')
  row "50 cranes at once, $1" "$(peak_of "$LAST") MB; upstream sent $sent bytes of blobs for an image of $size"
}
cold_record "${FILES#http://}"
crowd "through record"
FAR=${FILES#http://} cold_cache
crowd "through distribution"
