#!/usr/bin/env bash
# Each command on 1,000 and on 10,000 images for two architectures, and how much it grows.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_stand_in many 10001
# A registry that has nothing and takes everything, so that a push is not timed by its receiver.
mkdir nothing
# shellcheck disable=SC2016 # The variable is nginx's.
start_files sink nothing 'log_not_found off; add_header Location /upload always;
  if ($request_method = POST) { return 202; } if ($request_method = PUT) { return 201; }'

for count in 1000 10000; do
  mkdir -p "$count/requirements"
  cd "$count"
  seq -f "$NEAR/many/app%g:1" "$count" >requirements/many.txt
  sed 's/.*/---\nkind: Pod\napiVersion: v1\nspec: {containers: [{name: app, image: "&"}]}/' requirements/many.txt >pods.yaml
  echo "$NEAR/many/app0:1" >one.txt
  cd ..
done

step convert 'rm -f many.yml' "$STOWAGE" convert requirements/many.txt -o many.yml
step scan : "$STOWAGE" scan pods.yaml
step lock 'rm -f requirements/stowage.lock' "$STOWAGE" lock
step download 'discard store; rm -f requirements/stowage.lock' "$STOWAGE" download
step "download again" : "$STOWAGE" download
step "preflight --store" : "$STOWAGE" preflight --manifests pods.yaml -r requirements --store store
step "preflight --upstream" : "$STOWAGE" preflight --upstream
step list : "$STOWAGE" list
step verify : "$STOWAGE" verify
step export 'rm -f bundle.tar' "$STOWAGE" export -o bundle.tar
step import 'discard far' "$STOWAGE" import --store far bundle.tar
step diff : "$STOWAGE" diff store far
step "gc --unlisted, with nothing to free" : "$STOWAGE" gc --unlisted --yes

# save_state and put_back STORE: let each run start from the same index, as if nothing had come after it.
save_state() { cp store/index.json store/saved.json && cp far/index.json far/saved.json && cp requirements/stowage.lock .; }
put_back() { cp "$1/saved.json" "$1/index.json" && rm -rf "$1"/{stowage-head,.stowage/head}; }
for count in 1000 10000; do cd "$WORK/$count" && save_state; done
[[ -z $BESIDE ]] || with_other_build save_state
restore() { put_back store && cp stowage.lock requirements/ && quietly stowage gc; }
step "adding one image" restore "$STOWAGE" download -r one.txt --lock one.lock
step "adding one image to the list" 'restore; cp one.txt requirements/' "$STOWAGE" download
step remove 'put_back far' "$STOWAGE" remove --store far '*'

# shellcheck disable=SC2016 # The inner shell expands these.
step "serve, until it answers" : bash -ec 'coproc { exec "$STOWAGE" serve --listen 127.0.0.1:0; }
  read -r _ _ url <&"${COPROC[0]}"; curl -fsS "$url/v2/many/app7/manifests/1"; kill "$COPROC_PID"; wait'
# shellcheck disable=SC2016 # Each run has a server of its own, and so another URL.
step "preflight --registry" fresh_serve bash -c 'exec "$STOWAGE" preflight -r requirements --registry "$SERVE_URL"'
step push : "$STOWAGE" push "$FILES"
# Last, for the reason that `discard` gives.
step "gc of everything" 'quietly stowage import --store far bundle.tar; quietly stowage remove --store far "*"' \
  "$STOWAGE" gc --store far --drop-rollback
