#!/usr/bin/env bash
# Updates of a base layer and of one program as patches, from four compressors.
# The cases have names such as `base, gnu, quick`; see patch-lib.bash.
#
# PATCH_SIZES may name a file that keeps the sizes of the base layer's bundles, to compare builds. A case that the
# file lacks is added to it. A case that it has fails if its bundle has grown.
sizes=${PATCH_SIZES:+$(realpath -m "$PATCH_SIZES")}
# shellcheck source=scripts/bench.d/patch-lib.bash
source "$(dirname "$0")/patch-lib.bash" base scheduler
row "the base layer" "$(cat "$INPUTS/base/about")"

# measure_layers NAME EFFORT OLD NEW
measure_layers() {
  rm -rf store first
  add_image store "$3" app:1
  cp -al store first
  add_image store "$4" app:2
  carry_update "--patch=$2"
  have_arrived "$4"
  row_carried "$1" "$(size_of "$4")"
}

# compare_size NAME: see PATCH_SIZES above.
compare_size() {
  local earlier
  touch "$sizes"
  earlier=$(sed -n "s/^$1: //p" "$sizes")
  if [[ -z $earlier ]]; then
    echo "$1: $SENT" >>"$sizes"
  else
    row "  times the earlier size" "$(ratio "$SENT" "$earlier")"
    at_most "$1: the size" "$SENT" "$earlier"
  fi
}

# The base layer nineteen times over, each with its bytes mapped to others, so that no copy helps with another.
make_large_layers() {
  local side shift making=()
  GOCACHE=$WORK/go go build -o go-gzip "$HERE/gzip.go"
  for side in old new; do
    for ((shift = 1; shift <= 19; shift++)); do
      tr '\000-\377' "$(printf '\\%03o-\\377\\000-\\%03o' "$shift" $((shift - 1)))" <"$INPUTS/base/$side/none"
    done | ./go-gzip -level 1 >"$side" &
    making+=("$!")
  done
  wait "${making[@]}"
}

while read -r pair layer effort; do
  name="$pair, ${layer%.gz}, $effort"
  is_chosen "$name" || continue
  measure_layers "$name" "$effort" "$INPUTS/$pair/old/$layer" "$INPUTS/$pair/new/$layer"
  [[ $pair != base || -z $sizes ]] || compare_size "$name"
done <<LAYERS
base go.gz quick
base go-1.gz quick
base podman.gz quick
base gnu.gz quick
scheduler none quick
scheduler go.gz quick
scheduler go.gz best
scheduler go-1.gz best
scheduler podman.gz best
scheduler gnu.gz best
LAYERS

if is_chosen "2 GB, go-1, quick"; then
  make_large_layers
  RUNS=1 measure_layers "2 GB, go-1, quick" quick old new
fi
conclude
