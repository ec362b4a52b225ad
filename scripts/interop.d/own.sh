#!/usr/bin/env bash
# Real curl, Helm, git, apt and dnf get a site's own things, which its lists name with `path:`, behind the gap.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/apt.bash
source "$here/apt.bash"

machine=$(rpm --eval '%_arch')
deb_arch=$(dpkg --print-architecture)
export GNUPGHOME=$WORK/gnupg
mkdir -m 700 "$GNUPGHOME"
mkdir -p upstream/{deb,rpm} build site/requirements
start_files files upstream
start_registry registry
make_image "$REGISTRY/team/web:1" oci
quietly gpg --batch --passphrase '' --quick-generate-key upstream@example.com rsa2048 sign never
gpg --export --armor >upstream/key.asc

# The distros have what the home-made packages need.
make_deb upstream/deb lib 1 "$deb_arch"
(cd upstream/deb && apt-ftparchive packages . >Packages)
make_rpm upstream/rpm lib 1 /opt/lib
quietly rpmsign --define '_gpg_name upstream@example.com' --define "__gpg $(command -v gpg)" --addsign upstream/rpm/*/*.rpm
gpgconf --kill gpg-agent
quietly createrepo_c upstream/rpm
make_deb build tool 1 "$deb_arch" 'Depends: lib'
make_rpm build tool 1 /opt/tool 'Requires: lib'

# The site's checkout has its CA, a chart with a subchart, the list, and later the lock.
echo 'our CA' >site/ca.crt
mkdir -p site/web/{templates,files,notes,charts} db/templates
printf '%s\n' 'apiVersion: v2' 'name: db' 'version: 2.0.0' >db/Chart.yaml
echo '{apiVersion: v1, kind: ConfigMap, metadata: {name: db}}' >db/templates/map.yaml
cp -r db site/web/charts/
printf '%s\n' 'apiVersion: v2' 'name: web' 'version: 1.0.0' 'dependencies: [{name: db, version: 2.0.0}]' >site/web/Chart.yaml
echo "image: $REGISTRY/team/web:1" >site/web/values.yaml
echo '{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: "{{ .Values.image }}"}]}}' \
  >site/web/templates/pod.yaml
printf '%s\n' '*.bak' 'notes/' '/top' 'files/s?cret' >site/web/.helmignore
touch site/web/{a.bak,top,notes/a,templates/.swp,files/{a.bak,top,notes,secret,"$(printf 'long%.0s' {1..40})"}}
ln -s ../../ca.crt site/web/files/ca.crt
cat >site/requirements/own.yml <<YAML
architectures: [$deb_arch]
components:
  own:
    files: [{path: ../ca.crt}]
    charts: [{path: ../web, render: true}]
    git: [{path: .., url: "https://git.example/team/fleet", refs: [main, v1]}]
    packages:
      debian: [{path: ../../build/tool_1_$deb_arch.deb}]
      el: [{path: ../../build/$machine/tool-1-1.$machine.rpm}]
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", trusted: true}]}
  el: {type: rpm, repos: [{url: "$FILES/rpm", keys: ["$FILES/key.asc"]}]}
YAML
commit site
git -C site -c user.name=test -c user.email=test@example.org tag -am one v1
download() { stowage download -r site/requirements "$@"; }
check() { stowage preflight -r site/requirements --store store; }

quietly download
quietly check
commit site
quietly check
quietly download --locked
pass "committing the lock into the checkout that it pins leaves it green"

echo news >site/README
quietly check
commit site
refused 'refs/heads/main' check
refused --locked download --locked
quietly download
quietly check
pinned=$(git -C site rev-parse HEAD)
commit site
echo draft >site/uncommitted
quietly download --locked --store second
pass "a commit is red until the next download, and uncommitted work does not count"

git clone -q site moved
quietly stowage download -r moved/requirements --locked --store third
if grep -qF "$WORK" site/requirements/stowage.lock store/index.json; then fail "the lock or the store names a folder"; fi
pass "another clone has the same pins"

sed -i 's/web:1/web:2/' site/web/values.yaml
refused 'web:1.0.0' check
make_image "$REGISTRY/team/web:2" oci
quietly download
quietly check
pass "an edit of the chart is red until the next download, which renders it again"

quietly stowage export -r site/requirements --listed -o site.tar
quietly stowage import site.tar --store far
quietly stowage preflight --imported --store far
start_serve serve --store far --state state
quietly stowage preflight -r site/requirements --registry "$SERVE_URL"

same "the CA" "$(curl -fsS "$SERVE_URL/files/local/ca.crt")" 'our CA'
pass "curl gets the file"

mkdir ours theirs
quietly helm pull --repo "$SERVE_URL/charts" web --destination ours
quietly helm package site/web --destination theirs
same "the chart's files" "$(tar -tzf ours/web-1.0.0.tgz | sort)" "$(tar -tzf theirs/web-1.0.0.tgz | sort)"
same "what Helm renders" "$(helm template ours/web-1.0.0.tgz)" "$(helm template theirs/web-1.0.0.tgz)"
quietly helm pull --plain-http "oci://$SERVE/charts/web" --version 1.0.0
quietly cmp web-1.0.0.tgz ours/web-1.0.0.tgz
stowage list --store far | finds 'team/web:2' || fail "the chart's image did not cross the gap"
pass "Helm gets the chart, with the files that it would have packed"

quietly git clone "$SERVE_URL/git/git.example/team/fleet" --branch main cloned
same "the commit" "$(git -C cloned rev-parse HEAD)" "$pinned"
same "the tag" "$(git -C cloned rev-parse v1)" "$(git -C site rev-parse v1)"
quietly git -C cloned fsck --strict
[[ ! -e cloned/uncommitted ]] || fail "uncommitted work was served"
pass "git clones the checkout"

# node_config CLIENT DISTRO: writes a node's files below ./CLIENT, and points their paths there.
node_config() {
  quietly stowage node-config --for "$1" --distro "$2" --store far --state state --url "$SERVE_URL" --root "$WORK/$1"
  grep -rlZ '/etc/' "$1"/etc/{apt/sources.list.d,yum.repos.d} 2>/dev/null | xargs -0 sed -i "s|/etc/|$WORK/$1/etc/|g" || true
}
new_apt apt ''
sed -i "s/arm64/$deb_arch/g" apt/apt.conf
node_config apt debian
mkdir -p apt/var/{log/apt,lib/dpkg}
mv apt/status apt/var/lib/dpkg/status
echo "Dir::State::status \"$WORK/apt/var/lib/dpkg/status\"; DPkg::Options { \"--root=$WORK/apt\"; \"--log=/dev/null\"; };" >>apt/apt.conf
quietly in_apt apt update --error-on=any
quietly in_apt apt install -y tool
same "what apt installed" "$(dpkg-query --root "$WORK/apt" -W -f '${Package}:${db:Status-Status} ')" 'lib:installed tool:installed '
pass "apt installs the home-made package and what it needs"

node_config dnf el
same "dnf's checks of packages" "$(grep ^gpgcheck dnf/etc/yum.repos.d/stowage.repo | xargs)" 'gpgcheck=1 gpgcheck=0'
echo "[main]" >dnf.conf
in_dnf() {
  dnf -y --noplugins --config "$WORK/dnf.conf" --installroot "$WORK/root" --releasever 9 \
    --setopt "reposdir=$WORK/dnf/etc/yum.repos.d" "$@"
}
refused 'not signed' in_dnf --disablerepo stowage-own install tool
quietly in_dnf install tool
same "what dnf installed" "$(rpm --root "$WORK/root" -qa --qf '%{name}\n' | grep -v ^gpg-pubkey | sort | xargs)" 'lib tool'
quietly stowage remove --store far "el/tool-1-1.$machine.rpm"
is_empty() { curl -fsS "$SERVE_URL/rpm/el/$machine/own/repodata/repomd.xml" && ! curl -fI "$SERVE_URL/rpm/el/$machine/own/Packages/tool-1-1.$machine.rpm"; }
eventually is_empty
quietly in_dnf --refresh --setopt skip_if_unavailable=0 makecache
find root -type d -name pubring -exec gpgconf --homedir {} --kill gpg-agent \;
pass "dnf installs the unsigned rpm, still checks the distro's, and goes on once it is removed"
