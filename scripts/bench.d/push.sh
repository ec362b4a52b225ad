#!/usr/bin/env bash
# 1,500 pushes of distinct images into `serve`, one after the other, and how the last 300 compare with the first.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir configs
for ((n = 1; n <= 1500; n++)); do printf '{"architecture": "arm64", "os": "linux", "author": "%04d"}' "$n" >"configs/$n"; done
size=$(stat -c %s configs/1)
sha256sum configs/{1..1500} | while read -r sum config; do
  printf '{"schemaVersion": 2, "mediaType": "%s.manifest.v1+json", "layers": [],
    "config": {"mediaType": "%s.config.v1+json", "digest": "sha256:%s", "size": %d}}' \
    application/vnd.oci.image application/vnd.oci.image "$sum" "$size" >"$config.json"
  printf 'next\nwrite-out = "%%{http_code} %%{time_total}\\n"\nurl = %s\n%s\n' \
    "SERVER/v2/site/$config/blobs/uploads/?digest=sha256:$sum" "data-binary = @$config" \
    "SERVER/v2/site/$config/manifests/1" "upload-file = $config.json"
done | tail -n +2 >requests

# pushes NAME: prints the milliseconds of a push among the first 300 and among the last, and their ratio.
pushes() {
  local run first last
  for ((run = 0; run < RUNS; run++)); do
    discard store
    start_serve serve --allow-push
    sed "s|SERVER|$SERVE_URL|" requests | curl -sS -K - >answers
    same "pushes that were taken" "$(grep -c '^201 ' answers)" 3000
    awk 'NR <= 600 { first += $2 } NR > 2400 { last += $2 } END { printf "%.2f %.2f\n", first / .3, last / .3 }' answers >>record
    kill "$PID" && wait "$PID"
  done
  medians record
  first=$TOOK last=$PEAK
  row "$1: first 300, last 300" "$first ms, $last ms each; growth $(ratio "$last" "$first")"
}

pushes stowage
[[ -z ${BESIDE:-} ]] || STOWAGE=$BESIDE pushes "the other build"
