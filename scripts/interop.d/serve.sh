#!/usr/bin/env bash
# Real clients push to `serve`, and pulls go on without a failure while things change under it.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/load.bash
source "$here/load.bash"

start_registry upstream
make_image "$REGISTRY/org/app:1" oci
make_image "$REGISTRY/org/next:1" docker
for name in app next; do
  echo "$REGISTRY/org/$name:1" >"$name.txt"
  quietly stowage download -r "$name.txt" --lock "$name.lock" --store "$name"
done
mv app store
quietly stowage export --store next -o next.tar

htpasswd -Bbn alice secret >users
start_serve pushes --tls auto --state state --htpasswd users --anonymous-read --allow-push --writer alice
export SSL_CERT_FILE=$WORK/state/ca.crt
host=$SERVE
refused UNAUTHORIZED crane copy "$REGISTRY/org/next:1" "$host/site/crane:1"
refused 'invalid username/password' podman login -u alice -p wrong "$host"
quietly skopeo copy "docker://$host/org/app:1" dir:anonymous
quietly crane auth login "$host" -u alice -p secret
quietly crane copy "$REGISTRY/org/next:1" "$host/site/crane:1"
same "the pushed index" "$(crane digest "$host/site/crane:1")" "$(crane digest "$REGISTRY/org/next:1")"
quietly skopeo copy --all "docker://$host/org/app:1" "docker://$host/site/skopeo:1"
quietly podman pull "$host/site/skopeo:1"
quietly podman push "$host/site/skopeo:1" "$host/site/podman:1"
for name in crane skopeo podman; do quietly crane validate --remote "$host/site/$name:1"; done
refused mirrored crane copy "$REGISTRY/org/next:1" "$host/org/app:1"
pass "crane, skopeo and Podman push with a password and pull without; a mirrored name is refused"

echo '{}' >sbom.json
quietly oras attach --plain-http=false --artifact-type application/spdx+json "$host/site/crane:1" sbom.json
quietly oras discover --plain-http=false --distribution-spec v1.1-referrers-api "$host/site/crane:1"
grep -q application/spdx+json last.out || fail "ORAS found no referrer"
quietly helm create web
quietly helm package web
quietly helm push web-0.1.0.tgz "oci://$host/charts"
quietly helm pull --repo "$SERVE_URL/charts" web -d "$HOME"
quietly cmp web-0.1.0.tgz "$HOME/web-0.1.0.tgz"
quietly skopeo delete "docker://$host/site/podman:1"
refused MANIFEST_UNKNOWN crane manifest "$host/site/podman:1"
kill "$PID"
wait "$PID"
quietly stowage gc --unlisted -r app.txt --lock app.lock
quietly stowage verify
pass "ORAS attaches and discovers, Helm pushes a chart, skopeo deletes, and the store stays whole"

start_serve one --tls auto --state state
one=$PID
replicas=("$SERVE")
start_load "$SERVE_URL"
quietly crane validate --remote "$SERVE/site/crane:1"
quietly stowage cert renew --state state --days 30
eventually grep -q 'a new certificate is in use' one.log
head -c 300 state/tls.crt >half && mv half state/tls.crt
eventually grep -q 'the old certificate stays in use' one.log
quietly stowage import next.tar
eventually crane validate --remote "$SERVE/org/next:1"
stop_load
pass "a renewal, a broken certificate and an import fail none of $requests TLS requests on 200 connections"

start_serve two --tls auto --state state
replicas+=("$SERVE")
start_balancer https "${replicas[@]}"
start_load "http://$BALANCER"
eventually grep -q /blobs/ two.log
kill "$one"
wait "$one" || fail "the replica did not stop cleanly"
quietly crane validate --remote "$BALANCER/org/next:1"
stop_load
pass "stopping one of two replicas behind nginx fails none of $requests requests"
