#!/usr/bin/env bash
# Real clients, set up by `node-config` alone, work over TLS with a password, and `--check` knows when they do not.
# It runs behind an air gap of its own, with only loopback, a copy of /etc, and an empty /root and /run.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/wheel.bash
source "$REPO/scripts/interop.d/wheel.bash"

busybox ip link set lo up
mkdir -p node/root upstream/{deb,rpm}
cp -a /etc node/etc
rm -rf node/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} node/etc/yum.repos.d node/etc/containers/registries.conf*
rm -rf node/etc/{pip.conf,uv,xdg/pip,xdg/uv,gitconfig,stowage}
echo "127.0.0.1 repo.test" >>node/etc/hosts
mount --bind node/etc /etc
mount -t tmpfs run /run
# Programs that are installed below /root stay within reach.
mkdir /run/outer-root
mount --rbind /root /run/outer-root
for kept in $(tr : '\n' <<<"$PATH:$STOWAGE:$REPO" | sed -n 's|^/root/\([^/]*\).*|\1|p' | sort -u); do
  ln -s "/run/outer-root/$kept" node/root/
done
mount --bind node/root /root
export HOME=/root XDG_RUNTIME_DIR=$WORK/run XDG_CACHE_HOME=$WORK/cache-home XDG_DATA_HOME=$WORK/data-home
export no_proxy=$no_proxy,repo.test NO_PROXY=$NO_PROXY,repo.test
unset DOCKER_CONFIG XDG_CONFIG_HOME SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE "${!PIP_@}" "${!UV_@}" "${!GIT_@}"
# `--check` runs the podman on the PATH, which must keep its images here too.
mkdir bin
{ echo '#!/usr/bin/env bash' && declare -p WORK PATH && declare -f podman && echo 'podman "$@"'; } >bin/podman
chmod +x bin/podman
PATH=$WORK/bin:$PATH
unset -f podman

start_registry upstream
start_files files upstream
make_image "$REGISTRY/quay.io/calico/cni:v3" docker
make_image "$REGISTRY/docker.io/library/app:1" oci
kubernetes=$(kubeadm version -o short)
mapfile -t planes < <(kubeadm config images list --kubernetes-version "$kubernetes" 2>kubeadm.log)
for image in "${planes[@]}"; do quietly crane copy "$REGISTRY/quay.io/calico/cni:v3" "$REGISTRY/$image"; done

make_deb upstream/deb hello-site 1 all
(cd upstream/deb && apt-ftparchive packages . >Packages)
make_rpm upstream/rpm hello-site 1 /opt/hello 'BuildArch: noarch'
quietly gpg --batch --passphrase '' --quick-generate-key upstream@example.com rsa2048 sign never
gpg --export --armor >upstream.asc
quietly rpmsign --define '_gpg_name upstream@example.com' --define "__gpg $(command -v gpg)" --addsign upstream/rpm/*/*.rpm
gpgconf --kill gpg-agent
quietly createrepo_c upstream/rpm
quietly helm create web
quietly helm package web -d upstream/charts
quietly helm repo index upstream/charts
{ printf '%s\n' 'lock-version = "1.0"' 'created-by = "a script"' && package hello-site 1.0 py3-none-any; } >pylock.toml
echo hello >upstream/hello.txt
mkdir -p repos/addons
echo hello >repos/addons/README
commit repos/addons
files=$FILES
start_git git repos 2
FILES=$files

cat >list.yml <<YAML
components:
  site:
    images: [quay.io/calico/cni:v3, app:1, $(IFS=, && echo "${planes[*]}")]
    charts: [{repo: "$FILES/charts", name: web, version: 0.1.0}]
    packages: {debian: [hello-site], el: [hello-site]}
    wheels: [{lock: pylock.toml, python: ["3.11"]}]
    git: [{url: "$GIT/addons", refs: [HEAD]}]
    files: [{url: "$FILES/hello.txt"}]
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", trusted: true}]}
  el: {type: rpm, repos: [{url: "$FILES/rpm", keys: [upstream.asc]}]}
YAML
quietly stowage download -r list.yml --mirror "*=$REGISTRY"
password='p@ss:"w%41/#'
htpasswd -Bbn node "$password" >users
htpasswd -Bbn ci secret >>users
start_serve serve --tls auto --state state --san repo.test --htpasswd users --allow-push --writer ci
host=repo.test:${SERVE##*:}

for path in / /v2/ /v2/_catalog /v2/calico/cni/manifests/v3 /v2/a/blobs/uploads/ /files/a/b /deb/debian/dists/debian/InRelease \
  /rpm/el/x86_64/repodata/repomd.xml /keys/stowage.asc /charts/index.yaml /epirepo /metrics /misses.yml /node-check; do
  for method in -XGET --head -XPOST -XPUT -XPATCH -XDELETE -XOPTIONS; do
    same "$method $path" "$(curl -s --cacert state/ca.crt -o /dev/null -w '%{http_code}' "$method" "https://$host$path")" 401
  done
done
same "the probes" "$(curl -s --cacert state/ca.crt -w '%{http_version} ' "https://$host/"{healthz,readyz} | xargs)" "ok 2 ok 2"
pass "without the password, every route but the probes is 401; HTTP/2 is on"

start_containerd
pull() { ctr images pull --hosts-dir /etc/containerd/certs.d "$@"; }
refused certificate pull "$host/quay.io/calico/cni:v3"

# The main way: on the node, with no store.
hash=$(stowage --json cert show --state state | jq -r .ca.sha256)
server=(--url "https://$host" --ca-sha256 "$hash" --username node)
configure() { (cd node && STOWAGE_PASSWORD=$password stowage node-config "$@"); }

# check_finds PROGRAM STATUS TEXT: the check is red, and has such a finding with TEXT in it.
check_finds() {
  if configure "${server[@]}" --check --json --for "$1" >check.json 2>check.log; then fail "--check is green for $1"; fi
  jq -c --arg status "$2" '.findings[] | select(.status == $status)' check.json | finds -F -- "$3" ||
    fail "no '$2' with '$3' in: $(cat check.json)"
}

# check_names PROGRAM FILE CONTENT TEXT: while the node has that file, the check finds TEXT in the way.
check_names() {
  mkdir -p "$(dirname "$2")"
  [[ ! -e $2 ]] || mv "$2" aside
  printf '%b\n' "$3" >"$2"
  check_finds "$1" in-the-way "$4"
  grep -qF "$2" check.json || fail "the check does not name $2: $(cat check.json)"
  rm "$2"
  [[ ! -e aside ]] || mv aside "$2"
}

programs=podman,apt,dnf,helm,pip,git,curl
if configure "${server[@]}" --check --json --for $programs >check.json 2>check.log; then fail "--check is green on a new node"; fi
same "the programs that fail at first" "$(jq -r '.findings[] | select(.status == "failed") | .program' check.json | uniq | paste -sd ,)" $programs
[[ ! -e /etc/stowage ]] || fail "--check wrote something"

# These proxies are dead, so apt and dnf work from here on only if the server is made an exception.
echo 'Acquire { http { Proxy "http://127.0.0.1:2"; }; };' >/etc/apt/apt.conf.d/90proxy
printf '[main]\nproxy=http://127.0.0.1:2\n' >/etc/dnf/dnf.conf
check_finds apt out-of-date /etc/apt/apt.conf.d/90proxy
quietly configure "${server[@]}" --root / --for $programs
if grep warning last.out; then fail "node-config warned"; fi
# A newer version that is installed already must not get in the way.
printf '%s\n' 'Package: hello-site' 'Status: install ok installed' 'Architecture: all' 'Version: 2' >installed
echo "Dir::State::status \"$WORK/installed\";" >/etc/apt/apt.conf.d/90installed
quietly configure --check
rm /etc/apt/apt.conf.d/90installed
same "the programs that were asked" "$(sed -n 's/^ok  *\([a-z]*\): .* \(pulled\|fetched\|listed\|read\) .*/\1/p' last.out | sort | paste -sd ,)" \
  apt,curl,dnf,git,helm,pip,podman
pass "--check is red before node-config and green after it, for each program"

check_names apt /etc/apt/sources.list.d/gone.list 'deb http://127.0.0.1:2/debian stable main' 127.0.0.1:2/debian
check_names apt /etc/apt/preferences.d/site 'Package: hello-*\nPin: version *\nPin-Priority: -1' Pin-Priority
check_names dnf /etc/yum.repos.d/gone.repo '[gone]\nname=gone\nbaseurl=http://127.0.0.1:2/el' '[gone]'
check_names dnf /etc/dnf/dnf.conf '[main]\nexclude=hello*' hello-site
check_names dnf /etc/yum.repos.d/stowage.repo "$(sed s/enabled=1/enabled=0/ /etc/yum.repos.d/stowage.repo)" '"key":"enabled"'
check_names git /root/.gitconfig "[url \"https://other.test/\"]\ninsteadOf = https://$host/" insteadof
check_names pip /root/.config/pip/pip.conf '[global]\nextra-index-url = http://127.0.0.1:2/simple' extra-index-url
PIP_INDEX_URL=http://127.0.0.1:2/simple check_finds pip in-the-way PIP_INDEX_URL
# Podman has the image by now, and can get it from this other registry too.
check_names podman /etc/containers/registries.conf.d/99-site.conf \
  "[[registry]]\nprefix = 'quay.io'\nlocation = '$REGISTRY/quay.io'\ninsecure = true" prefix
grep -q 'quay.io did not reach the mirror' check.json || fail "another registry passed for the mirror: $(cat check.json)"
pass "--check names a dead source, a pin, an exclusion, a disabled repository, a rewrite, an index and a later drop-in"

quietly configure "${server[@]}" --root / --for containerd,kubeadm --all-registries
if grep warning last.out; then fail "node-config warned"; fi

quietly pull --platform linux/arm64 quay.io/calico/cni:v3
quietly pull docker.io/library/app:1
quietly pull "$host/calico/cni:v3"
eventually grep -q 'manifests/v3?ns=quay.io 200 .*user="node"' serve.log
refused 'not found' ctr --debug images pull --hosts-dir /etc/containerd/certs.d quay.io/calico/cni:none
same "the hosts that containerd tried" "$(grep -o ' host=[^ ]*' last.out | tr -d '"' | sort -u | xargs)" "host=$host"
refused 'not found' pull ghcr.io/not/held:1
eventually grep -q 'ns=ghcr.io 404' serve.log
ctr images tag quay.io/calico/cni:v3 "$host/site/cni:1" >/dev/null
quietly pull --all-platforms quay.io/calico/cni:v3
refused 403 ctr images push --hosts-dir /etc/containerd/certs.d "$host/site/cni:1"
SSL_CERT_FILE=$WORK/state/ca.crt quietly ctr images push --user ci:secret "$host/site/cni:1"
pass "containerd pulls quay.io/calico/cni:v3 by that name, pushes only as a writer, and does not go upstream after a miss"

quietly podman pull --arch arm64 quay.io/calico/cni:v3
quietly podman pull docker.io/library/app:1
quietly podman pull "$host/site/cni:1"
refused 'the store has quay.io/calico/cni:v3' podman pull quay.io/calico/cni:none
pass "Podman pulls by upstream's names"

apt=(apt-get -o "Dir::State::lists=$WORK/lists" -o "Dir::Cache=$WORK/cache")
chmod 755 "$WORK"
mkdir -p lists/partial cache/archives/partial
quietly "${apt[@]}" update --error-on=any
if grep -E '^[WE]:' last.out; then fail "apt update complained"; fi
quietly "${apt[@]}" install --download-only -y hello-site
quietly cmp cache/archives/hello-site_1_all.deb upstream/deb/hello-site_1_all.deb
pass "apt verifies the index and fetches a package"

quietly dnf -y --noplugins --installroot "$WORK/el" --releasever 9 --setopt reposdir=/etc/yum.repos.d install hello-site
[[ -f el/opt/hello ]] || fail "dnf unpacked nothing"
same "dnf's checks" "$(grep -c 'gpgcheck=1' /etc/yum.repos.d/stowage.repo)" 2
find el -type d -name pubring -exec gpgconf --homedir {} --kill gpg-agent \;
pass "dnf verifies the index and the package, and installs it"

quietly helm repo update stowage
quietly helm pull stowage/web
quietly cmp web-0.1.0.tgz upstream/charts/web-0.1.0.tgz
quietly helm show chart --ca-file /etc/helm/stowage-ca.crt "oci://$host/charts/web" --version 0.1.0
pass "Helm pulls from the repository and from the registry"

mapfile -t wanted < <(kubeadm config images list --config /etc/kubernetes/stowage-kubeadm.yaml 2>kubeadm.log)
same "kubeadm's images" "${#wanted[@]}" "${#planes[@]}"
for image in "${wanted[@]}"; do quietly skopeo inspect --raw "docker://$image"; done
pass "each image that kubeadm $kubernetes then asks for is served"

quietly crane copy "$REGISTRY/quay.io/calico/cni:v3" "$REGISTRY/ghcr.io/site/new:1"
echo 'components: {more: {images: [ghcr.io/site/new:1]}}' >more.yml
quietly stowage download -r more.yml --mirror "*=$REGISTRY"
eventually curl -f -K /etc/stowage/curlrc "https://$host/v2/ghcr.io/site/new/manifests/1"
check_finds podman out-of-date ghcr.io
quietly configure --root / --for podman
quietly configure --check --for podman
pass "--check is red once a new registry has arrived, until node-config has run again"
