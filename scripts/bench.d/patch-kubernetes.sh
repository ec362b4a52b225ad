#!/usr/bin/env bash
# An update of Kubernetes as patches: four images, kubeadm, kubelet and kubectl. It fails past its bounds, which
# are for two cores. The cases are `quick`, `best` and `first`; see patch-lib.bash.
# shellcheck source=scripts/bench.d/patch-lib.bash
source "$(dirname "$0")/patch-lib.bash" kubernetes
release=$INPUTS/kubernetes/new
row Kubernetes "$(cat "$INPUTS/kubernetes/about")"

# update EFFORT PERCENT SECONDS: with the bounds for its share of the plain delta and for the export's time.
update() {
  local plain
  [[ -e first ]] || stock_update kubernetes
  plain=$(plain_size --since first)
  carry_update "--patch=$1"
  have_arrived "$release"/*
  row_carried "the update, --patch=$1" "$plain"
  at_most "$1: the size" "$SENT" $((plain * $2 / 100))
  at_most "$1: the export's time" "$EXPORT_TOOK" "$3"
  at_most "$1: the export's memory" "$EXPORT_PEAK" 1500
  at_most "$1: the import's time" "$IMPORT_TOOK" 60
  at_most "$1: the import's memory" "$IMPORT_PEAK" 1500
}

first_bundle() {
  # zstd takes minutes, so its figure is kept with the inputs.
  local kept=$INPUTS/kubernetes/zstd-size compressed
  add_release fresh "$release" v1.0.1
  carry 'rm -rf far' --store fresh --patch
  have_arrived "$release"/*
  quietly stowage export --store fresh -o plain.tar
  row_carried "the first bundle, --patch" "$(size_of plain.tar)"
  if [[ ! -s $kept ]]; then
    compressed=$(zstd -19 --long -T0 -c plain.tar | wc -c)
    echo "$compressed" >"$kept"
  fi
  compressed=$(cat "$kept")
  row "the plain one through zstd -19 --long" "$(ratio "$compressed" 1e6) MB, $(percent "$compressed" "$(size_of plain.tar)")%"
  at_most "first: the size" "$SENT" $((compressed - 1))
}

if is_chosen quick; then update quick 20 90; fi
if is_chosen best; then update best 12 600; fi
if is_chosen first; then first_bundle; fi
conclude
