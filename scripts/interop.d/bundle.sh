#!/usr/bin/env bash
# A store of all kinds crosses the gap and is pushed on, and other tools' archives are imported.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/apt.bash
source "$here/apt.bash"

sum() { sha256sum "$@" | cut -d' ' -f1; }
raw_digest() { echo "sha256:$(skopeo inspect --raw "$@" | sum)"; }
pulled() { ctr images ls "name==$1" 2>/dev/null | awk 'NR == 2 {print $3}'; }

start_registry upstream
up=$REGISTRY
exact=${up/:/_}
make_image "$up/team/app:v1" oci
make_image "$up/team/old:v1" docker
app=$(crane digest "$up/team/app:v1")
old=$(crane digest "$up/team/old:v1")

mkdir -p files/{deb,rpm} demo
start_files files files
head -c 300000 /dev/urandom >files/tool.bin
printf '%s\n' 'apiVersion: v2' 'name: demo' 'version: 1.0.0' >demo/Chart.yaml
quietly helm package demo -d files
make_deb files/deb tool 1 all
(cd files/deb && apt-ftparchive packages . >Packages && apt-ftparchive release . >../Release && mv ../Release .)
make_rpm files/rpm tool 1 /opt/tool 'BuildArch: noarch'
quietly createrepo_c files/rpm
echo '{}' >sbom.json
quietly oras attach --plain-http --artifact-type application/spdx+json "$up/team/old:v1" sbom.json

cat >images.yml <<YAML
components:
  app:
    images: ["$up/team/app:v1"]
    charts: [{url: "$FILES/demo-1.0.0.tgz", name: demo}]
YAML
cat >rest.yml <<YAML
components:
  rest:
    images: [{ref: "$up/team/old:v1", referrers: true}]
    files: ["$FILES/tool.bin"]
    packages: {debian: [tool], el: [tool]}
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", trusted: true}]}
  el: {type: rpm, repos: [{url: "$FILES/rpm", trusted: true}]}
YAML
quietly stowage download -r images.yml -r rest.yml

quietly stowage export -o bundle.tar
same "the index that skopeo reads" "$(raw_digest "oci-archive:bundle.tar:$up/team/app:v1")" "$app"
quietly skopeo copy --all "oci-archive:bundle.tar:$up/team/app:v1" dir:copied
pass "skopeo reads a bundle"

openssl genpkey -algorithm ed25519 -out ed.key
openssl ecparam -name prime256v1 -genkey -out ec.key
quietly openssl genpkey -algorithm rsa -out rsa.key
for key in ed ec rsa; do
  openssl pkey -in $key.key -pubout -out $key.pub
  quietly stowage export -o $key.tar --sign $key.key --component app
  quietly stowage import $key.tar --verify-key $key.pub --store "signed-$key"
  tar -xf $key.tar stowage-bundle.json stowage-bundle.sig
  quietly openssl pkeyutl -verify -pubin -inkey $key.pub -rawin -in stowage-bundle.json -sigfile stowage-bundle.sig
done
refused 'not by the key' stowage import ed.tar --verify-key ec.pub --store far
pass "openssl's keys sign a bundle, and openssl verifies it"

echo 'open sesame' >passphrase
quietly openssl genpkey -algorithm ed25519 -aes256 -pass file:passphrase -out ed.locked
quietly openssl pkey -in ed.locked -passin file:passphrase -pubout -out locked.pub
quietly openssl pkey -in ec.key -aes128 -passout file:passphrase -out ec.locked
quietly openssl pkcs8 -topk8 -scrypt -in rsa.key -passout file:passphrase -out rsa.locked
quietly stowage trust add locked.pub ec.pub rsa.pub --store trusting
same "a key's fingerprint" "$(stowage trust list --json --store trusting | jq -r '.keys[0].fingerprint[7:]')" \
  "$(openssl pkey -pubin -in locked.pub -outform der | sha256sum | cut -c1-64)"
for key in ed ec rsa; do
  quietly stowage export -o locked.tar --sign $key.locked --passphrase-file passphrase --component app
  quietly stowage import locked.tar --store trusting
  STOWAGE_SIGN_PASSPHRASE=other refused 'passphrase is wrong' stowage export -o locked.tar --sign $key.locked
done
refused 'not by a key that the store trusts' stowage import ed.tar --store trusting
refused 'nobody to ask' stowage export -o locked.tar --sign ed.locked </dev/null
quietly openssl ec -in ec.key -aes256 -passout file:passphrase -out traditional.locked
quietly openssl pkcs8 -topk8 -v2 des3 -in ec.key -passout file:passphrase -out des3.locked
for key in traditional des3; do
  refused 'openssl pkcs8 -topk8' stowage export -o locked.tar --sign $key.locked --passphrase-file passphrase
done
pass "openssl's encrypted keys sign for a store that trusts them"

quietly stowage export -o part --split 500KB --sign ed.key
quietly stowage import part.* --verify-key ed.pub --store far
artifacts_of() { jq '[.manifests[] | select(.annotations["io.stowage.keeps"] != "(state)")]' "$1/index.json"; }
cmp <(artifacts_of store) <(artifacts_of far)
cat part.* >joined.tar
same "the index in the joined parts" "$(raw_digest "oci-archive:joined.tar:$up/team/app:v1")" "$app"
start_serve far --store far
start_containerd
quietly ctr images pull --plain-http --platform linux/arm64 "$SERVE/team/app:v1"
same "containerd's digest" "$(pulled "$SERVE/team/app:v1")" "$app"
quietly crane validate --remote "$SERVE/team/old:v1"
same "crane's digest" "$(crane digest "$SERVE/team/old:v1")" "$old"
oras discover --plain-http "$SERVE/team/old:v1" | finds spdx || fail "oras finds no SBOM"
same "the file" "$(curl -fsS "$SERVE_URL/files/${FILES#*://}/tool.bin" | sum)" "$(sum files/tool.bin)"
quietly helm pull demo --repo "$SERVE_URL/charts"
cmp demo-1.0.0.tgz files/demo-1.0.0.tgz
new_apt node "deb [trusted=yes] $SERVE_URL/deb/debian debian main"
quietly in_apt node update --error-on=any
quietly in_apt node download tool
cmp tool_1_all.deb files/deb/tool_1_all.deb
echo "[main]" >dnf.conf
quietly dnf -y --noplugins --config "$WORK/dnf.conf" --installroot "$WORK/root" --releasever 9 --setopt reposdir= \
  --repofrompath "far,$SERVE_URL/rpm/el/\$basearch" --nogpgcheck install --downloadonly --destdir "$WORK/rpms" tool
cmp rpms/tool-1-1.noarch.rpm files/rpm/noarch/tool-1-1.noarch.rpm
pass "after export --split and import, containerd, crane, oras, curl, helm, apt and dnf get the same bytes"

quietly stowage diff far stowage.lock --exit-code
same "the reasons for the package" "$(stowage list --store far --why tool --json | jq '.why | length')" 2
same "what is unlisted" "$(stowage gc --store far --unlisted -r images.yml -r rest.yml --yes --json | jq -c .removed)" '[]'
quietly stowage lock -r images.yml --lock images.lock
same "the kinds that go with a list" \
  "$(stowage gc --store far --unlisted -r images.yml --lock images.lock --dry-run --json | jq -r '[.removed[].kind] | unique | join(" ")')" \
  'deb file image referrer rpm'
pass "diff, list --why and gc --unlisted know every kind"

start_registry site secure
site=$REGISTRY
refused 'docker login' stowage push "$site/mirror" --store far --ca-file site.crt
echo "{\"auths\": {\"$site\": {\"auth\": \"$(printf alice:secret | base64)\"}}}" >"$DOCKER_CONFIG/config.json"
quietly stowage push "$site/mirror" --store far --ca-file site.crt
# ctr speaks plain HTTP to a loopback address unless it is told otherwise.
mkdir -p "hosts/$site"
printf '%s\n' "server = 'https://$site'" "[host.'https://$site']" "ca = '$WORK/site.crt'" >"hosts/$site/hosts.toml"
quietly ctr images pull --hosts-dir hosts --user alice:secret --all-platforms "$site/mirror/$exact/team/old:v1"
same "containerd's digest" "$(pulled "$site/mirror/$exact/team/old:v1")" "$old"
oras discover --ca-file site.crt "$site/mirror/$exact/team/old:v1" | finds spdx || fail "oras finds no SBOM"
quietly helm pull --ca-file site.crt "oci://$site/mirror/charts/demo" --version 1.0.0
quietly stowage preflight -r images.yml --registry "https://$site/mirror" --ca-file site.crt
same "a second push" "$(stowage push "$site/mirror" --store far --ca-file site.crt --json | jq .blobs.uploaded)" 0
pass "push fills a docker-registry behind TLS and a password, and preflight agrees"

start_registry small
quietly stowage download -r images.yml --arch arm64 --store arm
quietly stowage push "$REGISTRY" --store arm --name-style short
grep -q "warning: .*$(crane digest "$REGISTRY/team/app:v1").*$app" last.out || fail "no warning with both digests"
quietly ctr images pull --plain-http --platform linux/arm64 "$REGISTRY/team/app:v1"
quietly stowage preflight -r images.yml --arch arm64 --registry "$REGISTRY" --name-style short
refused amd64 stowage preflight -r images.yml --registry "$REGISTRY" --name-style short
quietly stowage download -r rest.yml --arch arm64 --store arm --lock rest.lock
refused '--arch all' stowage push "$REGISTRY" --store arm --name-style short
pass "from an arm64-only store, push trims the index or fails where the digest had to be kept"

start_registry mixed
make_image "$REGISTRY/team/app:v1" docker
old_amd64=$(crane digest --platform linux/amd64 "$REGISTRY/team/app:v1")
quietly stowage push "$REGISTRY" '*/team/app:v1' --store arm --name-style short
grep -q 'warning: .*keeps its old build for amd64' last.out || fail "no warning that names amd64"
same "the amd64 build" "$(crane digest --platform linux/amd64 "$REGISTRY/team/app:v1")" "$old_amd64"
same "the arm64 build" "$(crane digest --platform linux/arm64 "$REGISTRY/team/app:v1")" \
  "$(crane digest --platform linux/arm64 "$up/team/app:v1")"
quietly crane validate --remote "$REGISTRY/team/app:v1"
same "a second push" \
  "$(stowage push "$REGISTRY" '*/team/app:v1' --store arm --name-style short --json 2>/dev/null | jq '.pushed[0].changed')" false
pass "an arm64-only push leaves a tag its old amd64 build, and crane pulls both"

config=$(crane manifest --platform linux/arm64 "$up/team/app:v1" | jq -r .config.digest)
quietly skopeo --override-arch arm64 copy --src-tls-verify=false "docker://$up/team/app:v1" docker-archive:docker.tar:docker:v1
quietly skopeo copy --all --src-tls-verify=false "docker://$up/team/app:v1" oci:layout:v1
quietly crane pull --platform linux/arm64 "$up/team/old:v1" crane.tar
quietly ctr images export --platform linux/arm64 ctr.tar "$SERVE/team/app:v1"
saved=${SERVE/:/_}
quietly stowage import docker.tar layout crane.tar ctr.tar --name quay.io/layout --store others
quietly stowage verify --store others
start_serve others --store others
for name in docker "$exact/team/old" quay.io/layout "$saved/team/app"; do
  quietly ctr images pull --plain-http --platform linux/arm64 "$SERVE/$name:v1"
done
same "the layout's digest" "$(crane digest "$SERVE/quay.io/layout:v1")" "$(jq -r '.manifests[0].digest' layout/index.json)"
same "the saved config" "$(crane manifest --platform linux/arm64 "$SERVE/$saved/team/app:v1" | jq -r .config.digest)" "$config"
pass "archives of skopeo, crane and containerd are imported, and containerd pulls them"
