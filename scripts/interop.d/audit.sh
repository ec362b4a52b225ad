#!/usr/bin/env bash
# `audit` on the far side gives what osv-scanner gives by hand, for an image of real Debian packages and for real
# kubeadm, but for kubeadm's corrected versions. The advisories are made up here.
[[ ${1:-} == inside ]] || exec unshare --net bash "$0" inside
ip link set lo up
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
export SYFT_CHECK_FOR_APP_UPDATE=false

# The image has the entries of some of this machine's packages in dpkg's database.
mkdir -p root/var/lib/dpkg root/etc requirements
dpkg-query --status base-files bash libc6 libc-bin libtinfo6 zlib1g >root/var/lib/dpkg/status
cp -L /etc/os-release root/etc/
tar -C root -cf root.tar etc var
arch=$(dpkg --print-architecture)
start_registry upstream
image=$REGISTRY/team/base:1
quietly crane append -f root.tar -t "$image"
quietly crane mutate "$image" --set-platform "linux/$arch"
release=$(kubeadm version -o short | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -n 1)
mkdir -p "www/v$release"
cp -L "$(command -v kubeadm)" "www/v$release/"

# advisory ID ECOSYSTEM PACKAGE INTRODUCED FIXED [MORE-JSON]
advisory() {
  mkdir -p "advisories/${2%%:*}"
  jq -n --arg id "$1" --arg ecosystem "$2" --arg name "$3" --arg from "$4" --arg to "$5" --argjson more "${6:-null}" \
    '{id: $id, modified: (now | todate), affected: [{package: {$ecosystem, $name},
      ranges: [{type: "ECOSYSTEM", events: [{introduced: $from}, {fixed: $to}]}]}]} + $more' \
    >"advisories/${2%%:*}/$1.json"
}
debian=Debian:$(cut -d . -f 1 /etc/debian_version)
glibc=$(dpkg-query -Wf '${source:Version}' libc6)
advisory TEST-GLIBC "$debian" glibc 0 "$glibc+1" '{"upstream": ["CVE-2000-0001"],
  "severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}]}'
advisory TEST-GLIBC-FIXED "$debian" glibc 0 "$glibc"
advisory TEST-OTHER-RELEASE Debian:7 glibc 0 99
advisory TEST-EPOCH "$debian" zlib 0 1:99
advisory TEST-NO-EPOCH "$debian" zlib 0 99
advisory TEST-STDLIB Go stdlib 1.21.0-0 1.99.0 '{"aliases": ["TEST-STDLIB-TWIN"]}'
advisory TEST-STDLIB-TWIN Go stdlib 0 1.99.1
advisory TEST-STDLIB-FIXED Go stdlib 0 1.21.0
advisory TEST-LIBRARY Go github.com/spf13/cobra 0 1.99.0
advisory TEST-K8S-FIXED Go k8s.io/kubernetes 0 1.20.0
advisory TEST-K8S-NEW Go k8s.io/kubernetes 1.30.0 1.99.0
advisory TEST-RPM AlmaLinux:9 tool 0 1.10-1
advisory TEST-RPM-FIXED AlmaLinux:9 tool 0 1.9~rc1-1
make_rpm rpms tool 1.9 /usr/share/tool "BuildArch: noarch"
for ecosystem in AlmaLinux Debian Go; do
  mkdir -p "www/osv-scanner/$ecosystem"
  python3 -m zipfile -c "www/osv-scanner/$ecosystem/all.zip" "advisories/$ecosystem"/*.json
done

start_files files www
cat >requirements/app.yml <<YAML
architectures: [$arch]
advisories: [AlmaLinux, Debian, Go]
distros:
  almalinux-9: {type: rpm}
mirrors:
  https://osv-vulnerabilities.storage.googleapis.com: ["$FILES/osv-scanner"]
components:
  app:
    images: ["$image"]
    files: ["$FILES/v$release/kubeadm"]
    packages:
      almalinux-9: [{path: ../rpms/noarch/tool-1.9-1.noarch.rpm}]
YAML
quietly stowage download --sbom
quietly stowage export -o bundle.tar
quietly stowage import bundle.tar --store far
stowage audit --store far --json >audit.json

# by_hand ARGUMENT... and by_audit KIND: each finding's package, advisory and score.
by_hand() {
  { osv-scanner scan "$@" --offline --local-db-path www --all-vulns --format json 2>by-hand.log || (($? == 1)); } |
    jq -c '[.results[].packages[] | (.package | .os_package_name // .name) as $name | .groups[]?
      | [$name, .ids[0], .max_severity]] | unique'
}
by_audit() {
  jq -c --arg kind "$1" '[.vulnerabilities[] | select(.subject.kind == $kind)
    | [.package, .id, (.score // "" | tostring)]] | unique' audit.json
}
quietly crane pull "$image" image.tar
same "the image's findings" "$(by_audit image)" "$(by_hand image --archive image.tar)"
same "their advisories" "$(by_audit image | jq -c 'map(.[1])')" '["TEST-GLIBC","TEST-GLIBC","TEST-EPOCH"]'
pass "audit equals osv-scanner on an image of Debian packages"

syft scan --quiet "file:www/v$release/kubeadm" -o cyclonedx-json=kubeadm.cdx.json
others='map(select(.[0] != "k8s.io/kubernetes"))'
same "kubeadm's findings" "$(by_audit file | jq -c "$others")" "$(by_hand source -L kubeadm.cdx.json | jq -c "$others")"
same "with the listed version" "$(by_audit file | jq -c 'map(.[1])')" '["TEST-LIBRARY","TEST-K8S-NEW","TEST-STDLIB"]'
same "the fix of two advisories" "$(jq -r '.vulnerabilities[] | select(.package == "stdlib") | .fixed' audit.json)" 1.99.1
same "what was not looked into" "$(jq -c '[.not_looked_into[] | [.subject.kind, .cause]]' audit.json)" '[["rpm","part-unread"]]'
pass "audit equals osv-scanner on kubeadm, which it matches as $release"

same "an rpm's findings" "$(by_audit rpm)" '[["tool","TEST-RPM",""]]'
pass "a package of AlmaLinux is matched in rpm's order of versions"
