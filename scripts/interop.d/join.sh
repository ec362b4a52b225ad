#!/usr/bin/env bash
# A node with no store sets itself up from the server, which it trusts by the CA's hash. Real apt and pip then use it.
# It runs behind an air gap of its own, with only loopback and with a copy of /etc.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

busybox ip link set lo up
mkdir -p node/root upstream/deb
cp -a /etc node/etc
rm -rf node/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} node/etc/{stowage,uv,pip.conf}
mount --bind node/etc /etc
export HOME=$WORK/node/root
unset XDG_CONFIG_HOME SSL_CERT_FILE SSL_CERT_DIR "${!PIP_@}"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY all_proxy

start_files files upstream
make_deb upstream/deb hello-site 1 all
(cd upstream/deb && apt-ftparchive packages . >Packages)
cat >list.yml <<YAML
components:
  site: {packages: {debian: [hello-site]}}
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", trusted: true}]}
YAML
quietly stowage download -r list.yml --store far
export STOWAGE_PASSWORD='p@ss:"w%41/#'
htpasswd -Bbn node "$STOWAGE_PASSWORD" >users

# fetches: apt verifies the index and gets the package, with empty caches.
fetches() {
  local apt=(apt-get -o "Dir::State::lists=$WORK/lists" -o "Dir::Cache=$WORK/cache")
  rm -rf lists cache
  mkdir -p lists/partial cache/archives/partial
  quietly "${apt[@]}" update --error-on=any
  if grep -E '^[WEN]:' last.out; then fail "apt update complained"; fi
  quietly "${apt[@]}" install --download-only -y hello-site
  quietly cmp cache/archives/hello-site_1_all.deb upstream/deb/hello-site_1_all.deb
}
chmod 755 "$WORK"

start_serve serve --store far --tls auto --state state --htpasswd users
# This is the recipe of kubeadm's manual.
hash=sha256:$(openssl x509 -pubkey -noout -in state/ca.crt | openssl pkey -pubin -outform der | sha256sum | cut -d ' ' -f 1)
eventually grep -q -- "--ca-sha256 $hash" serve.log
pass "serve prints the hash that kubeadm would"

printf '[global]\ntimeout = 60\n[install]\nindex-url = https://pypi.org/simple\n' >/etc/pip.conf
flags=(--url "$SERVE_URL" --username node --for 'apt,pip' --root node)
refused 'no login was sent' stowage node-config "${flags[@]}" --ca-sha256 "${hash:0:7}$(printf '0%.0s' {1..64})"
quietly stowage node-config "${flags[@]}" --ca-sha256 "$hash"
fetches
quietly python3 -m pip config list
same "pip's indexes" "$(grep -c index-url last.out) $(grep -c "^global.index-url=.*@$SERVE/pypi" last.out)" "1 1"
grep -q "global.timeout='60'" last.out || fail "pip lost the node's own setting"
pass "apt uses a server that is named by its IPv4 address, and pip keeps its own settings"

if busybox ip -6 address show lo | finds ::1; then
  port=$(free_port)
  background six "$STOWAGE" serve --store far --tls auto --state state --htpasswd users --listen "[::1]:$port"
  eventually grep -q '^listening on' six.log
  quietly stowage node-config --url "https://[::1]:$port" --ca-sha256 "$hash" --root node
  grep -qF "[::1]:$port" /etc/apt/sources.list.d/stowage.list || fail "apt has the former URL"
  fetches
  pass "a second run needs only what has changed, and apt uses the IPv6 address"
fi

quietly stowage node-config --url "$SERVE_URL" --store far --state state --username node --for apt --root tree
tar -C tree -c . | { copy=$(mktemp -d) && tar -C "$copy" -x && quietly sh "$copy/etc/stowage/apply.sh" node; }
grep -qF "$SERVE_URL" /etc/apt/sources.list.d/stowage.list || fail "the tree was not applied"
fetches
pass "a tree replaces what stowage wrote"
