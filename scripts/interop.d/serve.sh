#!/usr/bin/env bash
# Real clients push to `serve`, and pulls go on without a failure while things change under it.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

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
start_serve pushes --tls auto --state state --htpasswd users --anonymous-read --allow-push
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

# start_load URL: 200 connections that pull manifests and layers, and crane, which checks each byte.
start_load() {
  local index manifest
  index=$(curl -fsS --cacert state/ca.crt "$1/v2/org/app/manifests/1")
  manifest=$(jq -r '.manifests[0].digest' <<<"$index")
  cat >load.lua <<LUA
local paths, at = {"manifests/1", "manifests/$manifest"}, 0
for _, blob in ipairs({$(jq -r '[.config, .layers[] | .digest | @json] | join(",")' "store/blobs/${manifest/://}")}) do
  table.insert(paths, "blobs/" .. blob)
end
request = function() at = at + 1; return wrk.format("GET", "/v2/org/app/" .. paths[at % #paths + 1]) end
local answers = 0
response = function() answers = answers + 1; if answers == 400 then io.open("loaded", "w"):close() end end
LUA
  rm -f loaded stop
  background wrk wrk -t1 -c200 -d10m --timeout 60s -s load.lua "$1"
  wrk=$PID
  # The handshakes take seconds on a busy machine, and nothing is to change before they are over.
  eventually test -e loaded
  background crane bash -ec "until [[ -e stop ]]; do crane validate --remote ${1#*://}/org/app:1; done"
  crane=$PID
  eventually grep -q PASS crane.log
}

stop_load() {
  touch stop
  wait "$crane" || fail "a pull by crane failed"
  kill -INT "$wrk"
  wait "$wrk"
  if grep -E 'Socket errors|Non-2xx' wrk.log; then fail "a request failed"; fi
  requests=$(awk '/requests in/ { print $1 }' wrk.log)
  ((requests > 200)) || fail "there was no load"
}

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
port=$(free_port)
cat >balancer.conf <<CONF
daemon off; user root; pid $WORK/balancer.pid; error_log stderr;
events { worker_connections 4096; }
http {
  access_log off;
  upstream stowage { server ${replicas[0]}; server ${replicas[1]}; keepalive 128; }
  server {
    listen 127.0.0.1:$port;
    keepalive_requests 1000000;
    location / {
      proxy_pass https://stowage; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
      proxy_ssl_verify on; proxy_ssl_trusted_certificate $WORK/state/ca.crt; proxy_ssl_name localhost;
    }
  }
}
CONF
background balancer nginx -e stderr -c "$WORK/balancer.conf"
eventually listening "$port"
start_load "http://127.0.0.1:$port"
eventually grep -q /blobs/ two.log
kill "$one"
wait "$one" || fail "the replica did not stop cleanly"
quietly crane validate --remote "127.0.0.1:$port/org/next:1"
stop_load
pass "stopping one of two replicas behind nginx fails none of $requests requests"
