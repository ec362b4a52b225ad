# shellcheck shell=bash
# Load on a server, and nginx in front of several. With TLS, the CA is state/ca.crt.

# start_load URL: 200 connections that pull org/app:1, and crane, which checks each byte. `store` has a copy of the image.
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

# stop_load: fails if any request did. Sets $requests.
stop_load() {
  touch stop
  wait "$crane" || fail "a pull by crane failed"
  kill -INT "$wrk"
  wait "$wrk"
  if grep -E 'Socket errors|Non-2xx' wrk.log; then fail "a request failed"; fi
  requests=$(awk '/requests in/ { print $1 }' wrk.log)
  ((requests > 200)) || fail "there was no load"
}

# start_balancer SCHEME REPLICA...: sets $BALANCER (host:port).
start_balancer() {
  local port
  port=$(free_port)
  # shellcheck disable=SC2034 # It is for the caller.
  BALANCER=127.0.0.1:$port
  cat >"balancer-$port.conf" <<CONF
daemon off; user root; pid $WORK/balancer-$port.pid; error_log stderr;
events { worker_connections 4096; }
http {
  access_log off;
  upstream stowage { $(printf 'server %s; ' "${@:2}") keepalive 128; }
  server {
    listen 127.0.0.1:$port;
    keepalive_requests 1000000;
    location / {
      proxy_pass $1://stowage; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
      proxy_ssl_verify on; proxy_ssl_trusted_certificate $WORK/state/ca.crt; proxy_ssl_name localhost;
    }
  }
}
CONF
  background "balancer-$port" nginx -e stderr -c "$WORK/balancer-$port.conf"
  eventually listening "$port"
}
