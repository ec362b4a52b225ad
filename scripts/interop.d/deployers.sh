#!/usr/bin/env bash
# Random Flux and Argo CD trees, with overrides and values. stowage must find just the images that
# Kustomize and Helm give when they are run as the controllers run them.
#
#   STOWAGE_DEPLOYER_SEEDS=0..100 scripts/interop deployers     other seeds; the last is left out
#   STOWAGE_DEPLOYER_KEEP=/tmp/trees                            keeps each tree that differs there
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/random.bash
source "$REPO/scripts/interop.d/random.bash"
# shellcheck source=scripts/interop.d/deployers/generate.bash
source "$REPO/scripts/interop.d/deployers/generate.bash"
# shellcheck source=scripts/interop.d/deployers/oracle.bash
source "$REPO/scripts/interop.d/deployers/oracle.bash"

read_seeds "${STOWAGE_DEPLOYER_SEEDS:-0..8}"
different=()
images=0
for seed in "${SEEDS[@]}"; do
  rm -rf fleet
  generate_fleet "$seed"
  deployed_images >expected
  [[ -s expected ]] || fail "seed $seed deploys nothing"
  images=$((images + $(wc -l <expected)))
  status=0
  stowage scan --render fleet/start >found 2>scan.out || status=$?
  if ! diff expected <(sort -u found) >difference || ((status != 0)); then
    different+=("$seed")
    echo "seed $seed: exit status $status; < is deployed and not found, > is found and not deployed"
    cat difference scan.out
    [[ -z ${STOWAGE_DEPLOYER_KEEP:-} ]] || cp -r fleet "$STOWAGE_DEPLOYER_KEEP/$seed"
  fi
done
((${#different[@]} == 0)) || fail "${#different[@]} of ${#SEEDS[@]} seeds differ: ${different[*]}"
pass "${#SEEDS[@]} seeds give the same $images images as Kustomize and Helm"
