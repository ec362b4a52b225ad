#!/usr/bin/env bash
# Downloads and pushes through proxies, rate limits, client certificates and token sign-in.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

certificate() {
  quietly openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" "${@:2}"
}
certificate ca
for name in server client; do
  certificate "$name" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
done

start_registry plain
plain=$REGISTRY
for name in one two three; do make_image "$plain/team/$name:1" docker; done
mkdir files requirements
echo tool >files/tool

# front NAME HTTP-DIRECTIVES SERVER-DIRECTIVES: nginx with TLS before that registry and those files; sets $FRONT.
front() {
  local port
  port=$(free_port)
  FRONT=127.0.0.1:$port
  cat >"$1.conf" <<CONF
daemon off; user root; pid $WORK/$1.pid; error_log stderr;
events {}
http {
  access_log $WORK/$1.access; client_body_temp_path $WORK/$1.body; proxy_temp_path $WORK/$1.proxy; $2
  server {
    listen $FRONT ssl; ssl_certificate $WORK/server.crt; ssl_certificate_key $WORK/server.key; root $WORK/files; $3
    location /v2/ { proxy_pass http://$plain; proxy_set_header Host \$http_host; proxy_set_header X-Forwarded-Proto https; }
  }
}
CONF
  background "$1" nginx -e stderr -c "$WORK/$1.conf"
  eventually listening "$port"
}

# download_from HOST ARGUMENT...: the three images and the file, into a new store.
download_from() {
  rm -rf store requirements/stowage.lock
  printf '%s\n' "$1"/team/{one,two,three}:1 "https://$1/tool" >requirements/all.txt
  stowage download --ca-file ca.crt "${@:2}"
}

# shellcheck disable=SC2016 # The variable is nginx's.
front limited 'limit_req_zone $binary_remote_addr zone=all:1m rate=5r/s;' 'limit_req zone=all; limit_req_status 429;'
quietly download_from "$FRONT"
finds '" 429 ' <limited.access || fail "the limit was never met"
pass "download under nginx's limit_req: $(grep -c '" 200 ' limited.access) answers, $(grep -c '" 429 ' limited.access) refusals"

front mutual '' "ssl_verify_client on; ssl_client_certificate $WORK/ca.crt;"
refused --client-cert download_from "$FRONT"
quietly download_from "$FRONT" --client-cert client.crt --client-key client.key
certs=$HOME/.config/containers/certs.d/$FRONT
mkdir -p "$certs"
cp ca.crt client.key "$certs" && cp client.crt "$certs/client.cert"
quietly stowage push "$FRONT/mutual" --name-style short
quietly skopeo inspect --raw "docker://$FRONT/mutual/team/one:1"
pass "download and push with a client certificate, from flags and from skopeo's certs.d"

head -c 3000000 /dev/urandom >large
tar -cf large.tar large
quietly crane append --oci-empty-base -f large.tar -t "$plain/team/large:1"
quietly stowage import --store large.store <(crane pull --format tarball "$plain/team/large:1" /dev/stdout)
front small 'client_max_body_size 1m;' ''
quietly stowage push "$FRONT/small" --store large.store --name-style flat --ca-file ca.crt
finds 'PUT .*" 413 ' <small.access || fail "the limit was never met"
crane export "$plain/small/${plain/:/_}-team-large:1" - | tar -xO large | cmp - large
pass "push in chunks through nginx's client_max_body_size, under a flat name"

front open '' ''
port=$(free_port)
printf 'Port %s\nListen 127.0.0.1\nLogLevel Connect\nBasicAuth alice secret\n' "$port" >tinyproxy.conf
background tinyproxy tinyproxy -d -c tinyproxy.conf
eventually listening "$port"
through() { NO_PROXY='' no_proxy='' HTTPS_PROXY='' https_proxy=$1 HTTP_PROXY=$1 "${@:2}"; }
refused "USER:PASSWORD@" through "127.0.0.1:$port" download_from "$FRONT"
refused "the proxy http://127.0.0.1:$port" through "alice:wrong@127.0.0.1:$port" download_from "$FRONT" --retries 0
quietly through "http://alice:secret@127.0.0.1:$port" download_from "$FRONT"
for target in "$FRONT/tunnelled" "$plain/forwarded"; do
  quietly through "http://alice:secret@127.0.0.1:$port" stowage push "$target" --name-style short --ca-file ca.crt
  same "the pushed image" "$(crane digest "$plain/${target#*/}/team/two:1")" "$(crane digest "$plain/team/two:1")"
done
eventually grep -q "CONNECT $FRONT" tinyproxy.log
eventually grep -q "PUT http://$plain/v2/forwarded" tinyproxy.log
pass "download and push through tinyproxy with a password"

port=$(free_port)
background microsocks microsocks -i 127.0.0.1 -p "$port" -u alice -P secret
eventually listening "$port"
refused "the proxy socks5h://" through "socks5h://alice:wrong@127.0.0.1:$port" download_from "$FRONT" --retries 0
quietly through "socks5h://alice:secret@127.0.0.1:$port" download_from "$FRONT"
pass "download through a SOCKS proxy with a password"

# The token service is nginx with a password, and one signed token for the three repositories.
encoded() { basenc --base64url --wrap 0 | tr -d =; }
header=$(jq -cn --arg x5c "$(openssl x509 -in ca.crt -outform der | base64 --wrap 0)" '{typ: "JWT", alg: "RS256", x5c: [$x5c]}' | encoded)
claims=$(jq -cn '(now | floor) as $now | {iss: "test", sub: "alice", aud: "registry", nbf: ($now - 60), iat: $now, exp: ($now + 3600),
  access: [("one", "two", "three") | {type: "repository", name: "team/\(.)", actions: ["pull", "push"]}]}' | encoded)
signature=$(printf %s "$header.$claims" | openssl dgst -sha256 -sign ca.key | encoded)
mkdir tokens
echo "{\"token\": \"$header.$claims.$signature\"}" >tokens/token
htpasswd -bc tokens.htpasswd alice secret 2>/dev/null
start_files tokens tokens "auth_basic tokens; auth_basic_user_file $WORK/tokens.htpasswd;"
REGISTRY_AUTH=token REGISTRY_AUTH_TOKEN_REALM=$FILES/token REGISTRY_AUTH_TOKEN_SERVICE=registry REGISTRY_AUTH_TOKEN_ISSUER=test \
  REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE=$WORK/ca.crt start_registry guarded
export XDG_RUNTIME_DIR=$WORK/run
refused "docker login $REGISTRY" stowage push "$REGISTRY" --name-style short
quietly skopeo login --tls-verify=false -u alice -p secret "$REGISTRY/team"
quietly stowage push "$REGISTRY" --name-style short
printf '%s\n' "$REGISTRY"/team/{one,two,three}:1 >guarded.txt
quietly stowage download -r guarded.txt --store guarded.store
same "the image behind the token" "$(stowage list --store guarded.store --json | jq -r '.artifacts[0].digest')" "$(crane digest "$plain/team/one:1")"
pass "push and download with token sign-in, by skopeo's login for a namespace"
