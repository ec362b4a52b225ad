#!/usr/bin/env bash
# Each command on 1,000 and on 10,000 images for two architectures, and how much it grows.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_stand_in many 10001

for count in 1000 10000; do
  mkdir -p "$count/requirements"
  cd "$count"
  seq -f "$NEAR/many/app%g:1" "$count" >requirements/many.txt
  sed 's/.*/---\nkind: Pod\napiVersion: v1\nspec: {containers: [{name: app, image: "&"}]}/' requirements/many.txt >pods.yaml
  echo "$NEAR/many/app0:1" >one.txt

  step download 'rm -rf store requirements/stowage.lock' "$STOWAGE" download
  step "download again" : "$STOWAGE" download
  step scan : "$STOWAGE" scan pods.yaml
  step "preflight --store" : "$STOWAGE" preflight --manifests pods.yaml -r requirements --store store
  step list : "$STOWAGE" list
  step verify : "$STOWAGE" verify
  step export 'rm -f bundle.tar' "$STOWAGE" export -o bundle.tar
  step import 'rm -rf far' "$STOWAGE" import --store far bundle.tar
  step diff : "$STOWAGE" diff store far
  step gc : "$STOWAGE" gc
  cp store/index.json index.before
  step "adding one image" 'cp index.before store/index.json; quietly stowage gc' "$STOWAGE" download -r one.txt
  # shellcheck disable=SC2016 # The inner shell expands these.
  step "serve, until it answers" : bash -ec 'coproc { exec "$STOWAGE" serve --listen 127.0.0.1:0; }
    read -r _ _ url <&"${COPROC[0]}"; curl -fsS "$url/v2/many/app7/manifests/1"; kill "$COPROC_PID"; wait'
  cd ..
done
