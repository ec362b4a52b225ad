#!/usr/bin/env bash
# `find` on the far side gives what syft gives by hand, for an image of real Debian packages and for real kubeadm.
[[ ${1:-} == inside ]] || exec unshare --net bash "$0" inside
ip link set lo up
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
export SYFT_CHECK_FOR_APP_UPDATE=false

# The image has some of this machine's packages, with their files and their entries in dpkg's database.
packages=(base-files bash libc6 libtinfo6 zlib1g)
mkdir -p root/var/lib/dpkg root/etc www requirements
dpkg-query --status "${packages[@]}" >root/var/lib/dpkg/status
cp -L /etc/os-release root/etc/
dpkg-query --listfiles "${packages[@]}" | grep -E '/copyright$|/bin/bash$|/lib(z|tinfo)\.so\.[0-9]+$' |
  xargs cp -L --parents -t root
tar -C root -cf root.tar .
arch=$(dpkg --print-architecture)
start_registry upstream
image=$REGISTRY/team/base:1
quietly crane append --oci-empty-base -f root.tar -t "$image"
quietly crane mutate "$image" --set-platform "linux/$arch"
cp -L "$(command -v kubeadm)" www/
make_deb www/tool.deb tool 1:2.0-1+b1 "$arch" "Source: tool-source (1:2.0-1)"
start_files files www
cat >requirements/app.yml <<YAML
architectures: [$arch]
distros:
  debian-12: {type: deb}
components:
  app:
    images: ["$image"]
    files: ["$FILES/kubeadm"]
    packages:
      debian-12: [{path: ../www/tool.deb}]
YAML

quietly stowage download --sbom
quietly stowage export -o bundle.tar
quietly stowage import bundle.tar --store far
far() { PATH=/nonexistent "$STOWAGE" "$@" --store far; }

# by_hand SOURCE and by_find KIND: each package's name, version, purl and licences.
by_hand() {
  syft scan --quiet "$1" -o syft-json | jq -c '[.artifacts[] | [.name, (.version | sub("^UNKNOWN$"; "")), .purl,
    ([.licenses[].value] | unique)]] | unique'
}
by_find() {
  far find '*' --json | jq -c --arg kind "$1" '[.matches[] | select(.kind == $kind) | .packages[]
    | [.name, .version, .purl, (.licences // [] | unique)]] | unique'
}
quietly crane pull --format oci "$image" layout
same "the image's packages" "$(by_find image)" "$(by_hand oci-dir:layout)"
same "the deb packages among them" "$(by_find image | jq -r '[.[] | select(.[2] | startswith("pkg:deb/"))[0]] | join(" ")')" \
  "${packages[*]}"
same "kubeadm's modules" "$(by_find file)" "$(by_hand file:www/kubeadm)"
pass "find equals syft: ${#packages[@]} Debian packages, and $(by_find file | jq length) modules of kubeadm"

mkdir -p installed/var/lib/dpkg
cp -r root/etc installed/
{ dpkg-deb --field www/tool.deb && echo "Status: install ok installed"; } >installed/var/lib/dpkg/status
same "a mirrored deb" "$(by_find deb | sed 's/%3A/:/g')" "$(by_hand dir:installed | sed 's/%3A/:/g')"
pass "a mirrored deb has the purl that syft gives it once it is installed"

# A search that finds nothing exits with 1, since the deb is not Debian's own.
names() { { far find --json "$@" || (($? == 1)); } | jq -c '[.matches[].packages[].name]'; }
same "by its source package" "$(names glibc)" '["libc6"]'
same "below its own version" "$(names glibc --version "<$(dpkg-query -Wf '${Version}' libc6)")" '[]'
same "the Go that built it" "$(names stdlib --version '>=1.24')" '["stdlib"]'
pass "names and versions find real packages"

far list --format cyclonedx >bom.json
same "the bill's packages" "$(jq -c '[.components[].components[]?.purl] | unique' bom.json)" \
  "$({ by_find image && by_find file; } | jq -sc '[.[][][2]] | unique')"
quietly "$(dirname "$(command -v crane)")/python" -c 'import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(sys.stdin.read()))' <bom.json
pass "the bill of materials has those packages, and is valid CycloneDX 1.6"
