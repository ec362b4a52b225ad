#!/usr/bin/env bash
# Updates of real packages and binaries as patches, from four compressors.
# PATCH_INPUTS names the folder that keeps the real pairs from one run to the next.
here=$(realpath "$(dirname "$0")")
inputs=$(realpath -m "${PATCH_INPUTS:-target/patch-inputs}")
[[ -e $inputs/made ]] || bash "$here/patch-inputs.bash" "$inputs" || exit
# shellcheck source=scripts/bench.d/lib.sh
source "$here/lib.sh"

unset DOCKER_CONFIG
row "the base layer" "$(cat "$inputs/made")"
GOCACHE=$WORK/go go build -o go-gzip "$here/gzip.go"
compress() {
  case $1 in
    none) cat "$2" ;;
    go) ./go-gzip <"$2" ;;
    go-1) ./go-gzip -level 1 <"$2" ;;
    gnu) gzip -n <"$2" ;;
    podman)
      rm -rf pushed
      quietly podman import "$2" layer
      quietly podman push --compress layer dir:pushed
      quietly podman rmi layer
      cat "pushed/$(jq -r '.layers[0].digest[7:]' pushed/manifest.json)"
      ;;
  esac
}

# add FILE TAG: makes it the one layer of an image in ./store.
add() {
  local layer config manifest type=application/vnd.oci.image.manifest.v1+json
  put() { jq -nc --arg digest "sha256:$(sha256sum <"$1" | cut -c 1-64)" --arg type "$2" "{mediaType: \$type, \$digest, size: $(stat -c %s "$1")}" |
    tee descriptor && mv "$1" "layout/blobs/sha256/$(jq -r '.digest[7:]' descriptor)"; }
  mkdir -p layout/blobs/sha256
  echo '{"imageLayoutVersion": "1.0.0"}' >layout/oci-layout
  echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"author\": \"$2\"}" >config
  layer=$(put "$1" application/vnd.oci.image.layer.v1.tar+gzip) config=$(put config application/vnd.oci.image.config.v1+json)
  echo "{\"schemaVersion\": 2, \"mediaType\": \"$type\", \"config\": $config, \"layers\": [$layer]}" >manifest
  manifest=$(put manifest "$type")
  echo "{\"schemaVersion\": 2, \"manifests\": [$manifest]}" >layout/index.json
  quietly stowage import layout --name "bench.example/app:$2"
  rm -r layout
}

# pair NAME FLAG: of the files `old` and `new`.
pair() {
  local size rate='BEGIN { printf "%.1f", size / 1e6 / took }' exporting
  size=$(stat -c %s new)
  rm -rf store first far
  add old 1 && cp -al store first && add new 2
  for ((run = 0; run < RUNS; run++)); do time_once record : "$STOWAGE" export -o update.tar --since first "$2"; done
  medians record
  exporting="$(awk -v size="$size" -v took="$TOOK" "$rate") MB/s, $PEAK MB"
  for ((run = 0; run < RUNS; run++)); do
    time_once record 'rm -rf far; stowage import -q first --store far >/dev/null' "$STOWAGE" import update.tar --store far
  done
  medians record
  quietly stowage verify --store far
  row "$1" "$(ratio "$size" 1e6) MB, bundle $(ratio "$(($(stat -c %s update.tar) * 100))" "$size")%;" \
    "export $exporting; import $(awk -v size="$size" -v took="$TOOK" "$rate") MB/s, $PEAK MB"
}

while read -r name compressor flag; do
  for side in old new; do compress "$compressor" "$inputs/$side/$name.tar" >"$side"; done
  pair "$name, $compressor, $flag" "$flag"
done <<CASES
base go --patch
base go-1 --patch
base podman --patch
base gnu --patch
binary none --patch
binary go --patch
binary go --patch=best
binary go-1 --patch=best
binary podman --patch=best
binary gnu --patch=best
CASES

# The base layer nineteen times over, each with its bytes mapped to others, so that no copy helps with another.
for side in old new; do
  for ((shift = 1; shift <= 19; shift++)); do
    tr '\000-\377' "$(printf '\\%03o-\\377\\000-\\%03o' "$shift" $((shift - 1)))" <"$inputs/$side/base.tar"
  done | ./go-gzip -level 1 >"$side" &
  making+=("$!")
done
wait "${making[@]}"
RUNS=1 pair "2 GB, go-1, --patch" --patch
