# shellcheck shell=bash
# Epiphany's lists and layout: our image tars against crane's, and Podman, apt and dnf as its nodes.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

declare -A MACHINE=([amd64]=x86_64 [arm64]=aarch64)
HOST_ARCH=$(dpkg --print-architecture)
LISTS=epiphany/requirements

start_registry upstream
make_image "$REGISTRY/org/docker:1.0" docker
make_image "$REGISTRY/org/oci:latest" oci
# Its one layer stands twice.
tar -cf layer.tar -C /bin busybox
for arch in amd64 arm64; do
  quietly crane append -f layer.tar -f layer.tar -t "$REGISTRY/org/twice:$arch"
  quietly crane mutate "$REGISTRY/org/twice:$arch" --set-platform "linux/$arch"
done
quietly crane index append -m "$REGISTRY/org/twice:amd64" -m "$REGISTRY/org/twice:arm64" -t "$REGISTRY/org/twice:2"
quietly crane copy "$REGISTRY/org/docker:1.0" "$REGISTRY/org/pinned:3"
declare -A IMAGES=(
  [docker-1.0]=$REGISTRY/org/docker:1.0
  [oci-latest]=$REGISTRY/org/oci
  [twice-2]=$REGISTRY/org/twice:2
  [pinned-3]=$REGISTRY/org/pinned:3@$(crane digest "$REGISTRY/org/pinned:3")
)

for arch in amd64 arm64; do
  mkdir -p "$LISTS/${MACHINE[$arch]}" "crane/$arch"
  {
    printf 'images:\n  web:\n'
    for name in "${!IMAGES[@]}"; do
      quietly crane pull --platform "linux/$arch" --format=tarball "${IMAGES[$name]}" "crane/$arch/$name.tar"
      printf "    '%s':\n      sha1: %s\n" "${IMAGES[$name]}" "$(sha1sum <"crane/$arch/$name.tar" | cut -c 1-40)"
    done
  } >"$LISTS/${MACHINE[$arch]}/images.yml"
done

# In each format, `app` needs `lib`, and `loose` is in no repository.
mkdir -p www/deb www/rpm www/loose
package() {
  local name=$1 deb=$2 rpm=$3 needs=${4:-}
  mkdir -p "build/$name/DEBIAN"
  printf 'Package: %s\nVersion: 1:1.0+b1\nArchitecture: all\nMaintainer: a <a@example.org>\nDescription: test\n%s' \
    "$name" "${needs:+Depends: $needs$'\n'}" >"build/$name/DEBIAN/control"
  quietly dpkg-deb --build "build/$name" "$deb/${name}_1.0+b1_all.deb"
  printf 'Name: %s\nVersion: 1.0\nRelease: 1\nSummary: test\nLicense: MIT\nBuildArch: noarch\n%s\n%%description\n%%files\n' \
    "$name" "${needs:+Requires: $needs}" >"build/$name.spec"
  quietly rpmbuild -bb --define "_topdir $WORK/build/rpm" "build/$name.spec"
  mv "build/rpm/RPMS/noarch/$name-1.0-1.noarch.rpm" "$rpm/"
}
package lib www/deb www/rpm
package app www/deb www/rpm lib
package loose www/loose www/loose
quietly createrepo_c www/rpm
sum() { sha256sum <"$1" | cut -c 1-64; }
for deb in www/deb/*.deb; do
  dpkg-deb --field "$deb"
  printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "${deb##*/}" "$(stat -c %s "$deb")" "$(sum "$deb")"
done >www/deb/Packages
printf 'SHA256:\n %s %s Packages\n' "$(sum www/deb/Packages)" "$(stat -c %s www/deb/Packages)" >www/deb/Release
start_files files www

# distro FAMILY NAME LOOSE-FILE REPOSITORY
distro() {
  local folder=${MACHINE[$HOST_ARCH]}/$1
  mkdir -p "$LISTS/$folder/$2" "epiphany/repositories/$folder"
  printf "packages:\n  from_repo: [app]\n  from_url:\n    '%s':\n      sha256: %s\n" \
    "$FILES/loose/$3" "$(sum "www/loose/$3")" >"$LISTS/$folder/$2/packages.yml"
  printf 'repositories:\n  own:\n    %s\n' "$4" >"epiphany/repositories/$folder/$1.yml"
}
distro debian debish-1 loose_1.0+b1_all.deb "content: deb [trusted=yes] $FILES/deb ./"
distro redhat rpmish-1 loose-1.0-1.noarch.rpm "data: \"baseurl=$FILES/rpm\\ngpgcheck=0\""

quietly stowage download -r "$LISTS"
pass "download accepts the SHA-1 of each of crane's ${#IMAGES[@]} tars, on both architectures"
sed "s/sha1: .*/sha1: $(sha1sum <layer.tar | cut -c 1-40)/" "$LISTS/x86_64/images.yml" >wrong.yml
refused "$(sha1sum <crane/amd64/twice-2.tar | cut -c 1-40)" stowage download -r wrong.yml --arch amd64 --store other
pass "a wrong SHA-1 fails, and shows crane's"

for arch in amd64 arm64; do
  quietly stowage download -r "$LISTS" --component web --arch "$arch" --store "images-$arch"
  start_serve "images-$arch" --store "images-$arch"
  for name in "${!IMAGES[@]}"; do
    curl -fsS -o "$arch-$name.tar" "$SERVE_URL/epirepo/images/$name.tar"
    cmp "$arch-$name.tar" "crane/$arch/$name.tar" || fail "$name for $arch is not crane's tar"
  done
done
pass "each tar under /epirepo/images/ is crane's, byte for byte"

quietly podman load -i "$HOST_ARCH-docker-1.0.tar"
same "the loaded image" "$(cat "$(podman image mount "${IMAGES[docker-1.0]}")/id")" "docker:1.0 $HOST_ARCH"
pass "Podman loads it"

start_serve deb --epirepo "debish-1/$HOST_ARCH"
curl -fsS --head "$SERVE_URL/epirepo" | finds -E 'HTTP/.{1,3} 200 OK' || fail "the nodes' probe"
same "the listing" "$(curl -fsS "$SERVE_URL/epirepo/images/?F=0" | sed -n 's/.*<li><a href="\([^"]*\)".*/\1/p' | xargs)" \
  "docker-1.0.tar oci-latest.tar pinned-3.tar twice-2.tar"
mkdir -p apt/{etc/apt/{apt.conf.d,preferences.d},var/{lib/{apt/lists,dpkg/{info,updates}},cache/apt/archives,log/apt}}
touch apt/var/lib/dpkg/status
echo "deb [trusted=yes] $SERVE_URL/epirepo/packages ./" >apt/etc/apt/sources.list
cat >apt.conf <<CONF
Dir "$WORK/apt";
Dir::State::status "$WORK/apt/var/lib/dpkg/status";
APT::Sandbox::User "root";
DPkg::Options { "--root=$WORK/apt"; "--log=$WORK/dpkg.out"; };
CONF
export APT_CONFIG=$WORK/apt.conf
quietly apt-get update --error-on=any
quietly apt-get install -y app loose
same "what apt installed" "$(dpkg-query --admindir=apt/var/lib/dpkg -W -f '${Package} ')" "app lib loose "
pass "apt installs from /epirepo/packages"

start_serve rpm --epirepo "rpmish-1/${MACHINE[$HOST_ARCH]}"
mkdir repos
printf '[epirepo]\nname=epirepo\nbaseurl=%s/epirepo/packages/\ngpgcheck=0\nmodule_hotfixes=true\n' "$SERVE_URL" >repos/epirepo.repo
quietly dnf -y --installroot "$WORK/dnf" --releasever 8 --setopt "reposdir=$WORK/repos" install app loose
same "what dnf installed" "$(rpm --root "$WORK/dnf" -qa --qf '%{NAME}\n' | sort | xargs)" "app lib loose"
pass "dnf installs from /epirepo/packages"
