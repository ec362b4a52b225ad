#!/usr/bin/env bash
# Real apt and dnf install from stowage, and real dpkg and rpm judge its order of versions.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/apt.bash
source "$here/apt.bash"

machine=$(rpm --eval '%_arch')
export GNUPGHOME=$WORK/gnupg
mkdir -m 700 "$GNUPGHOME"
mkdir -p upstream/{deb/pool,rpm,loose}
start_files files upstream
quietly gpg --batch --passphrase '' --quick-generate-key upstream@example.com rsa2048 sign never
gpg --export --armor >upstream.asc

make_deb upstream/deb/pool app 1:2.0 arm64 'Pre-Depends: a+b' 'Depends: lib (= 1.0), gone | mailer, python3:any'
make_deb upstream/deb/pool a+b 1.0~rc1 all
make_deb upstream/deb/pool lib 1.0 arm64
make_deb upstream/deb/pool lib 2.0 arm64
make_deb upstream/deb/pool postbox 1 arm64 'Provides: mailer'
make_deb upstream/deb/pool python3 3.11 arm64 'Multi-Arch: allowed'
make_deb upstream/deb/pool later 1 arm64 'Depends: lib'
make_deb upstream/loose tool 1 arm64 'Depends: postbox'
(
  cd upstream/deb
  mkdir -p dists/stable/main/binary-arm64
  apt-ftparchive packages pool | xz >dists/stable/main/binary-arm64/Packages.xz
  apt-ftparchive release dists/stable | gpg --clearsign >"$WORK/InRelease"
  mv "$WORK/InRelease" dists/stable/
)

make_rpm upstream/rpm app 2.0 /opt/app 'Epoch: 1' 'Requires: (lib >= 1 with lib < 2), /usr/share/data/deep, (plugin if lib)' \
  'Requires: runtime' 'Recommends: extra'
make_rpm upstream/rpm lib 1.5^git1 /opt/lib
make_rpm upstream/rpm lib 2.0 /opt/lib
make_rpm upstream/rpm data 1 /usr/share/data/deep 'BuildArch: noarch'
make_rpm upstream/rpm plugin 1~rc1 /opt/plugin
make_rpm upstream/rpm extra 1 /opt/extra
make_rpm upstream/rpm runtime 10 /opt/runtime 'ModularityLabel: runtime:10:1:c'
make_rpm upstream/rpm runtime 20 /opt/runtime 'ModularityLabel: runtime:20:1:c'
make_rpm upstream/loose tool 1 /opt/tool 'Requires: lib < 2'
quietly rpmsign --define '_gpg_name upstream@example.com' --define "__gpg $(command -v gpg)" \
  --addsign upstream/{rpm,loose}/*/*.rpm
gpgconf --kill gpg-agent
for stream in 10 20; do
  cat <<YAML
---
document: modulemd
version: 2
data:
  name: runtime
  stream: "$stream"
  version: 1
  context: c
  arch: $machine
  summary: A runtime
  description: A runtime
  license: {module: [MIT]}
  artifacts: {rpms: ["runtime-0:$stream-1.$machine"]}
...
YAML
done >modules.yaml
printf '%s\n' --- 'document: modulemd-defaults' 'version: 1' 'data: {module: runtime, stream: "10"}' ... >>modules.yaml
quietly createrepo_c --general-compress-type xz upstream/rpm
quietly modifyrepo_c --mdtype modules modules.yaml upstream/rpm/repodata

cat >list.yml <<YAML
components:
  debian:
    arch: [arm64]
    packages: {debian: [app, "$FILES/loose/tool_1_arm64.deb"]}
  later:
    arch: [arm64]
    packages: {debian: [later]}
  el:
    arch: [$machine]
    packages: {el: [app, "$FILES/loose/$machine/tool-1-1.$machine.rpm"]}
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", suites: [stable], keys: [upstream.asc]}]}
  el: {type: rpm, repos: [{url: "$FILES/rpm", keys: ["$WORK/upstream.asc"]}]}
YAML
quietly stowage download -r list.yml --component debian --component el
start_serve serve --state state

curl -fsS "$SERVE_URL/keys/stowage.asc" >stowage.asc
new_apt node "deb [signed-by=$WORK/stowage.asc] $SERVE_URL/deb/debian debian main"
quietly in_apt node update --error-on=any
if grep -E '^[WEN]:' last.out; then fail "apt update complained"; fi
quietly in_apt node install --download-only -y app tool
same "what apt fetched" "$(cd node/var/cache/apt/archives && LC_ALL=C && echo *.deb)" \
  'a+b_1.0~rc1_all.deb app_1%3a2.0_arm64.deb lib_1.0_arm64.deb postbox_1_arm64.deb python3_3.11_arm64.deb tool_1_arm64.deb'
pass "apt verifies the signature and fetches an arm64 closure"

refused 'Unable to locate package' in_apt node install -s later
quietly stowage download -r list.yml --component later
sees_later() { in_apt node update --error-on=any && in_apt node install --download-only -y later app; }
eventually sees_later
new_apt stranger "deb [signed-by=$WORK/upstream.asc] $SERVE_URL/deb/debian debian main"
refused NO_PUBKEY in_apt stranger update --error-on=any
pass "apt sees a second download, and refuses the repository under another key"

echo "[main]" >dnf.conf
# in_dnf ROOT KEYS ARGUMENT...
in_dnf() {
  mkdir -p "$1.repos"
  printf '%s\n' '[stowage]' name=stowage "baseurl=$SERVE_URL/rpm/el/\$basearch" gpgcheck=1 repo_gpgcheck=1 \
    skip_if_unavailable=0 "gpgkey=$2" >"$1.repos/stowage.repo"
  dnf -y --noplugins --config "$WORK/dnf.conf" --installroot "$WORK/$1" --releasever 9 --setopt "reposdir=$WORK/$1.repos" \
    --setopt module_platform_id=platform:el9 "${@:3}"
}
quietly in_dnf root "$SERVE_URL/keys/stowage.asc $SERVE_URL/keys/el/upstream.asc" install app tool
same "what dnf installed" "$(rpm --root "$WORK/root" -qa --qf '%{name}-%{version}\n' | grep -v ^gpg-pubkey | sort | xargs)" \
  'app-2.0 data-1 lib-1.5^git1 plugin-1~rc1 runtime-10 tool-1'
[[ -f root/usr/share/data/deep ]] || fail "dnf unpacked nothing"
refused 'GPG check FAILED' in_dnf keyless "$SERVE_URL/keys/stowage.asc" install data
pass "dnf installs into an empty root with gpgcheck and repo_gpgcheck"
for root in root keyless; do
  find "$root" -type d -name pubring -exec gpgconf --homedir {} --kill gpg-agent \;
done

# pairs COUNT SIGNS: lines of a number and two versions, often close ones, with these signs in them.
pairs() {
  awk -v count="$1" -v signs="$2" '
    function some(letters, most,   text) {
      for (most = int(rand() * (most + 1)); most > 0; most--) text = text substr(letters, int(rand() * length(letters)) + 1, 1)
      return text
    }
    function epoch() { return rand() < 0.1 ? int(rand() * 3) ":" : "" }
    function tail() { return some("0019aZ." signs, 3) (rand() < 0.5 ? "-" int(rand() * 2) some("01a" signs, 2) : "") }
    BEGIN {
      srand(1)
      while (n < count) {
        stem = int(rand() * 3) some("019ab." signs, 3)
        a = epoch() stem tail(); b = epoch() stem tail()
        if ((a " " b) !~ /\.\./) print ++n, a, b
      }
    }'
}

# unmet TYPE: locks `all` from upstream/TYPE-order, and prints the comparisons that fell back on `no`.
unmet() {
  echo "{components: {c: {packages: {d: [all]}}},
    distros: {d: {type: $1, repos: [{url: '$FILES/$1-order', trusted: true}]}}}" >"$1.yml"
  quietly stowage lock -r "$1.yml" --arch amd64 --lock "$1.lock"
  sed -n 's/^ *path: no\.//p' "$1.lock" | sort
}
sum=$(sha256sum </dev/null | cut -d' ' -f1)

pairs 3000 '+~' >deb.pairs
mkdir upstream/deb-order
awk -v sum="$sum" '
  function stanza(name, more) {
    printf "Package: %s\nVersion: 1\nArchitecture: all\nFilename: %s\nSHA256: %s\n%s\n", name, name, sum, more
  }
  { provides = provides ", v" $1 " (= " $2 ")"
    depends = depends ", v" $1 " (<< " $3 ") | no.lt" $1 ", v" $1 " (>> " $3 ") | no.gt" $1
    stanza("no.lt" $1); stanza("no.gt" $1) }
  END { stanza("all", "Provides: v0" provides "\nDepends: v0" depends "\n") }' deb.pairs >upstream/deb-order/Packages
unmet deb >deb.ours
while read -r n a b; do
  if dpkg --compare-versions "$a" lt "$b"; then echo "gt$n"; continue; fi
  echo "lt$n"
  dpkg --compare-versions "$a" gt "$b" || echo "gt$n"
done <deb.pairs | sort >deb.theirs
quietly diff deb.ours deb.theirs
pass "dpkg agrees on $(wc -l <deb.pairs) pairs of versions"

pairs 3000 '+~^_' >rpm.pairs
mapfile -t lines < <(awk '{ for (at = split("lt < eq = gt >", op); at > 0; at -= 2)
  print "Provides: " op[at - 1] $1 " = " $2 "\nRequires: " op[at - 1] $1 " " op[at] " " $3 }' rpm.pairs)
make_rpm order all 1 /opt/all 'BuildArch: noarch' "${lines[@]}"
refused 'Failed dependencies' rpm --root "$WORK/empty" --install --test order/noarch/*.rpm
awk '/ is needed by / { print $1 }' last.out | sort >rpm.theirs
mkdir -p upstream/rpm-order/repodata
awk -v sum="$sum" '
  function package(name, more) {
    printf "<package><name>%s</name><arch>noarch</arch><version ver=\"1\" rel=\"1\"/><location href=\"%s\"/>", name, name
    printf "<checksum type=\"sha256\">%s</checksum><format>%s</format></package>\n", sum, more
  }
  BEGIN { print "<metadata>"; split("lt &lt; eq = gt &gt;", op) }
  { for (at = 1; at < 6; at += 2) {
      requires = requires "<entry name=\"(v" $1 " " op[at + 1] " " $3 " or no." op[at] $1 ")\"/>"
      package("no." op[at] $1)
    }
    provides = provides "<entry name=\"v" $1 "\" flags=\"EQ\" ver=\"" $2 "\"/>" }
  END { package("all", "<provides>" provides "</provides><requires>" requires "</requires>"); print "</metadata>" }' \
  rpm.pairs >upstream/rpm-order/primary.xml
echo "<repomd><data type='primary'><location href='primary.xml'/><checksum type='sha256'>
  $(sha256sum <upstream/rpm-order/primary.xml | cut -d' ' -f1)</checksum></data></repomd>" >upstream/rpm-order/repodata/repomd.xml
unmet rpm >rpm.ours
quietly diff rpm.ours rpm.theirs
pass "rpm agrees on <, = and > for $(wc -l <rpm.pairs) pairs of versions"
