#!/usr/bin/env bash
# Real clients, set up by `node-config` alone, work over TLS with a password.
# It runs behind an air gap of its own, with only loopback and with a copy of /etc.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

busybox ip link set lo up
mkdir -p node/root upstream/{deb,rpm}
cp -a /etc node/etc
rm -rf node/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} node/etc/yum.repos.d node/etc/containers/registries.conf*
echo "127.0.0.1 repo.test" >>node/etc/hosts
mount --bind node/etc /etc
export HOME=$WORK/node/root XDG_RUNTIME_DIR=$WORK/run
export no_proxy=$no_proxy,repo.test NO_PROXY=$NO_PROXY,repo.test
unset DOCKER_CONFIG XDG_CONFIG_HOME SSL_CERT_FILE SSL_CERT_DIR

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

cat >list.yml <<YAML
components:
  site:
    images: [quay.io/calico/cni:v3, app:1, $(IFS=, && echo "${planes[*]}")]
    charts: [{repo: "$FILES/charts", name: web, version: 0.1.0}]
    packages: {debian: [hello-site], el: [hello-site]}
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
  /rpm/el/x86_64/repodata/repomd.xml /keys/stowage.asc /charts/index.yaml /epirepo /metrics /misses.yml; do
  for method in -XGET --head -XPOST -XPUT -XPATCH -XDELETE -XOPTIONS; do
    same "$method $path" "$(curl -s --cacert state/ca.crt -o /dev/null -w '%{http_code}' "$method" "https://$host$path")" 401
  done
done
same "the probes" "$(curl -s --cacert state/ca.crt -w '%{http_version} ' "https://$host/"{healthz,readyz} | xargs)" "ok 2 ok 2"
pass "without the password, every route but the probes is 401; HTTP/2 is on"

start_containerd
pull() { ctr images pull --hosts-dir /etc/containerd/certs.d "$@"; }
refused certificate pull "$host/quay.io/calico/cni:v3"
quietly stowage node-config --url "https://$host" --state state --username node --password-stdin --root node \
  --for containerd,podman,apt,dnf,helm,kubeadm --all-registries <<<"$password"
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
