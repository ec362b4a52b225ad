# shellcheck shell=bash
# shellcheck disable=SC2034 # The variables set here are for the scripts that source this file.
# What the benchmarks of patches share. Source it with the names of the pairs that patch-inputs.bash should make.
#
# PATCH_INPUTS names the folder that keeps the real pairs from one run to the next.
# CASES is a regular expression. Only the cases whose names it matches are run.
HERE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
INPUTS=$(realpath -m "${PATCH_INPUTS:-target/patch-inputs}")
bash "$HERE/patch-inputs.bash" "$INPUTS" "$@" || exit
# shellcheck source=scripts/bench.d/lib.sh
source "$HERE/lib.sh"
CASES_RUN=0
MISSED=()

# is_chosen NAME: whether to run this case.
is_chosen() { [[ $1 =~ ${CASES:-.} ]] && CASES_RUN=$((CASES_RUN + 1)); }

# at_most WHAT VALUE BOUND: notes a miss, and lets the other cases run.
at_most() { awk -v value="$2" -v bound="$3" 'BEGIN { exit !(value <= bound) }' || MISSED+=("$1 is $2, past $3."); }

# conclude: fails if a bound was missed, or no case was run.
conclude() {
  ((CASES_RUN > 0)) || fail "no case matches CASES=$CASES"
  ((${#MISSED[@]} == 0)) || fail "${MISSED[*]}"
}

size_of() { stat -Lc %s "$1"; }
hash_of() { sha256sum <"$1" | cut -c 1-64; }
percent() { ratio "$(($1 * 100))" "$2"; }

# put_blob FILE TYPE: copies it into ./layout, and prints its descriptor.
put_blob() {
  local hash
  hash=$(hash_of "$1")
  cp "$1" "layout/blobs/sha256/$hash"
  echo "{\"mediaType\": \"$2\", \"digest\": \"sha256:$hash\", \"size\": $(size_of "$1")}"
}

# add_image STORE LAYER NAME: adds an image with this one layer, for $ARCH (amd64).
add_image() {
  local layer config manifest type=application/vnd.oci.image.manifest.v1+json
  mkdir -p layout/blobs/sha256
  echo '{"imageLayoutVersion": "1.0.0"}' >layout/oci-layout
  echo "{\"architecture\": \"${ARCH:-amd64}\", \"os\": \"linux\", \"author\": \"$3\"}" >config
  layer=$(put_blob "$2" application/vnd.oci.image.layer.v1.tar+gzip)
  config=$(put_blob config application/vnd.oci.image.config.v1+json)
  echo "{\"schemaVersion\": 2, \"mediaType\": \"$type\", \"config\": $config, \"layers\": [$layer]}" >manifest
  manifest=$(put_blob manifest "$type")
  echo "{\"schemaVersion\": 2, \"manifests\": [$manifest]}" >layout/index.json
  quietly stowage import layout --store "$1" --name "bench.example/$3"
  rm -r layout
}

# add_release STORE FOLDER VERSION: adds the images and files of one side of a pair.
add_release() {
  local path name files=()
  for path in "$2"/*; do
    name=${path##*/}
    if [[ $name == *.gz ]]; then
      add_image "$1" "$path" "${name%%.*}:$3"
    else
      files+=("{path: '$(realpath --relative-to . "$path")', as: '$3/$name'},")
    fi
  done
  ((${#files[@]} > 0)) || return 0
  echo "{architectures: [${ARCH:-amd64}], components: {release: {files: [${files[*]}]}}}" >release.yml
  quietly stowage download -r release.yml --lock release.lock --store "$1"
  rm release.lock
}

# stock_update PAIR: makes the store `first` with the old release, and `store` with both.
stock_update() {
  rm -rf store first
  add_release store "$INPUTS/$1/old" v1.0.0
  cp -al store first
  add_release store "$INPUTS/$1/new" v1.0.1
}

# plain_size ARGUMENT...: the size of the bundle that `export` writes with these arguments.
plain_size() {
  quietly stowage export -o plain.tar "$@"
  size_of plain.tar
  rm plain.tar
}

# carry RESET ARGUMENT...: times `export` with these arguments, and `import` into the store `far`, which RESET makes.
# Sets $SENT (bytes), $EXPORT_TOOK and $IMPORT_TOOK (seconds), and $EXPORT_PEAK and $IMPORT_PEAK (MB).
carry() {
  local run
  for ((run = 0; run < RUNS; run++)); do time_once record 'rm -f update.tar' "$STOWAGE" export -o update.tar "${@:2}"; done
  medians record
  SENT=$(size_of update.tar) EXPORT_TOOK=$TOOK EXPORT_PEAK=$PEAK
  for ((run = 0; run < RUNS; run++)); do time_once record "$1" "$STOWAGE" import update.tar --store far; done
  medians record
  IMPORT_TOOK=$TOOK IMPORT_PEAK=$PEAK
  quietly stowage verify --store far
}

# carry_update FLAG: `carry`, for what `store` has beyond `first`.
carry_update() { carry 'rm -rf far; quietly stowage import first --store far' --since first "$1"; }

# have_arrived FILE...: the store `far` must have each, byte for byte.
have_arrived() {
  local path
  for path in "$@"; do quietly cmp "$path" "far/blobs/sha256/$(hash_of "$path")"; done
}

# row_carried NAME WHOLE: shows what `carry` has measured, beside a size in bytes.
row_carried() {
  row "$1" "$(ratio "$SENT" 1e6) of $(ratio "$2" 1e6) MB, $(percent "$SENT" "$2")%;" \
    "export $EXPORT_TOOK s, $EXPORT_PEAK MB; import $IMPORT_TOOK s, $IMPORT_PEAK MB"
}
