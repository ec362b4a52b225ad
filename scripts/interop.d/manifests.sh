#!/usr/bin/env bash
# A real kube-apiserver takes each overlay, systemd takes the unit, and man reads the manual.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/api-server.bash
source "$REPO/scripts/interop.d/api-server.bash"

start_etcd
start_api_server

for overlay in "$REPO"/manifests/kubernetes/overlays/*; do
  name=$(basename "$overlay")
  kubectl kustomize "$overlay" >"$name.yml"
  # A dry run makes no namespace, and the rest needs one, with its pod security labels.
  kube create --dry-run=client -o json -f "$name.yml" | jq 'select(.kind == "Namespace")' | quietly kube apply -f -
  kube apply --dry-run=server --validate=strict --warnings-as-errors -o json -f "$name.yml" >"$name.json"
  same "the image of $name" "$(stowage scan "$name.yml")" "localhost/stowage:$(stowage --version | cut -d' ' -f2)"
  pass "$name passes a server-side dry run, as $(jq -r '.items[] | select(.kind == "Service").spec.type' "$name.json")"
done
sed 's/type: NodePort/type: ClusterIP/' node-port.yml >wrong.yml
refused nodePort kube apply --dry-run=server -f wrong.yml
stop_api_server

mapfile -t arguments < <(jq -r '.items[] | select(.kind == "Deployment").spec.template.spec.containers[0].args[1:][]' \
  cluster-ip.json | sed "s|=/state|=$WORK/state|")
start_serve pod "${arguments[@]}" --store empty
quietly curl -fsS --cacert state/ca.crt "$SERVE_URL/healthz"
refused 503 curl -fsS --cacert state/ca.crt "$SERVE_URL/readyz"
kill -KILL "$PID"
wait "$PID" 2>/dev/null || true
pass "the pod's arguments start a server that is alive, and not ready before it has a store"

unit=$REPO/manifests/systemd/stowage.service
sed "s|/usr/local/bin/stowage|$STOWAGE|" "$unit" >stowage.service
said=$(systemd-analyze verify --man=no ./stowage.service 2>&1) || fail "systemd-analyze verify: $said"
[[ $said != *stowage* ]] || fail "systemd-analyze verify: $said"
quietly systemd-analyze security --offline=true --threshold=20 ./stowage.service
pass "systemd-analyze verifies the unit: $(tail -n 1 last.out | grep -o 'exposure.* [A-Z]*')"
read -ra variables < <(sed -n "s|=/|=$WORK/|g; s/^Environment=//; /^STOWAGE_/p" "$unit" "${unit%.service}.env" | xargs)
background unit env "${variables[@]}" STOWAGE_LISTEN=127.0.0.1:0 "$STOWAGE" serve
eventually grep -q '^listening on https' unit.log
pass "the unit's settings start a server with TLS"

stowage completions man >stowage.1
MANWIDTH=100 man --warnings -l stowage.1 2>man.err | grep -c 'STOWAGE CERT RENEW' >/dev/null || fail "the manual lacks a command"
[[ ! -s man.err ]] || fail "man: $(cat man.err)"
stowage completions bash >stowage.bash
same "what bash completes" "$(bash -c 'source ./stowage.bash; COMP_WORDS=(stowage serve --htp); COMP_CWORD=2
  _stowage stowage --htp serve; echo "${COMPREPLY[*]}"')" --htpasswd
pass "man reads the manual, and bash completes a flag"
