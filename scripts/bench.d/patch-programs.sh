#!/usr/bin/env bash
# Updates of Go programs that the patches were not tuned on, each in a layer with Go's gzip.
# The cases have names such as `crane, quick`; see patch-lib.bash.
pairs=(crane kustomize containerd-arm64)
# shellcheck source=scripts/bench.d/patch-lib.bash
source "$(dirname "$0")/patch-lib.bash" "${pairs[@]}"

for pair in "${pairs[@]}"; do
  if [[ $pair == *-arm64 ]]; then ARCH=arm64; else ARCH=amd64; fi
  row "$pair" "$(cat "$INPUTS/$pair/about")"
  for effort in quick best; do
    is_chosen "$pair, $effort" || continue
    stock_update "$pair"
    carry_update "--patch=$effort"
    have_arrived "$INPUTS/$pair/new"/*
    row_carried "  --patch=$effort" "$(plain_size --since first)"
  done
done
conclude
