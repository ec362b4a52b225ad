# Installs k3s or RKE2 from the server, with the release's own installer. Run it as root.
#
# The installer gets this script's arguments and variables, such as K3S_URL or INSTALL_RKE2_TYPE. To upgrade a node,
# or to install another of the versions below, set INSTALL_K3S_VERSION or INSTALL_RKE2_VERSION.
set -eu
name='' default_version='' offers=''

. ./fetch.sh

# fetch URL SHA256: downloads into $work.
fetch() {
  file=$work/${1##*/}
  fetch_to "$file" "$1" "$2"
}

# An upgrade must not skip a minor version, so a node that has the program keeps its version unless asked.
choose_version() {
  version=${asked:-$default_version}
  [ -z "$asked" ] && [ -n "$program" ] || return 0
  installed=$("$program" --version 2>/dev/null | sed -n '1s/^.* version \([^ ]*\).*/\1/p')
  [ "$installed" = "$version" ] ||
    stop "this node has $program ${installed:-of an unknown version}" "to change that, set $variable, for example to $default_version"
}

# The installers would fetch the policy from rpm.rancher.io.
check_selinux() {
  [ "$(getenforce 2>/dev/null)" = Enforcing ] || return 0
  [ ! -e "/usr/share/selinux/packages/$name.pp" ] || return 0
  if [ "$name" = k3s ] && [ "${INSTALL_K3S_SELINUX_WARN:-}" != true ]; then
    stop "SELinux is enforcing, and this node lacks the package k3s-selinux" "list that package, and install it from the server"
  fi
  echo "warning: SELinux is enforcing, and this node lacks the package $name-selinux" >&2
}

# The installer, told to download nothing, takes the program that is in its folder.
place_k3s() {
  folder=${INSTALL_K3S_BIN_DIR:-${program%/*}}
  if [ -z "$folder" ]; then
    folder=/usr/local/bin
    [ -w $folder ] || [ ! -d /opt/bin ] || folder=/opt/bin
  fi
  mkdir -p "$folder"
  # The last file that was fetched is the program. Renaming it into place works while k3s runs.
  install -m 755 "$file" "$folder/k3s.stowage-new"
  mv -f "$folder/k3s.stowage-new" "$folder/k3s"
  if command -v restorecon >/dev/null; then restorecon "$folder/k3s"; fi
}

# The installer writes the service anew from its arguments, and would make a server of an agent that it is not
# told about. So with no new settings only the program changes, and otherwise the old service is kept as a copy.
install_k3s() {
  place_k3s
  units=${INSTALL_K3S_SYSTEMD_DIR:-/etc/systemd/system}
  for service in "$units"/k3s*.service "$units"/k3s*.service.env /etc/init.d/k3s* /etc/rancher/k3s/k3s*.env; do
    [ -f "$service" ] || continue
    if [ -z "$*${INSTALL_K3S_EXEC:-}${K3S_URL:-}" ]; then
      echo "installed k3s $version, and kept the service as it is: restart ${service##*/}"
      return
    fi
    copies=${copies:-$(mktemp -d "$settings_folder/k3s-service.XXXXXX")}
    cp -p "$service" "$copies/"
    echo "what $service held is kept in $copies"
  done
  INSTALL_K3S_BIN_DIR=$folder INSTALL_K3S_SKIP_DOWNLOAD=true INSTALL_K3S_SKIP_SELINUX_RPM=true sh "$work/install.sh" "$@"
}

# Where there is yum, the installer's default method would add rpm.rancher.io to the node's repositories.
install_rke2() {
  case ${INSTALL_RKE2_METHOD:-tar} in
    tar) ;;
    *) stop "INSTALL_RKE2_METHOD=$INSTALL_RKE2_METHOD needs rpm.rancher.io" "unset it, or list RKE2's rpms and install them with dnf" ;;
  esac
  unset INSTALL_RKE2_COMMIT
  ARCH=$arch INSTALL_RKE2_METHOD=tar INSTALL_RKE2_ARTIFACT_PATH=$work sh "$work/install.sh" "$@"
}

case ${ARCH:-$(uname -m)} in
  x86_64 | amd64) arch=amd64 ;;
  aarch64 | arm64) arch=arm64 ;;
  arm*) arch=arm ;;
  *) arch=${ARCH:-$(uname -m)} ;;
esac
case $name in
  k3s) variable=INSTALL_K3S_VERSION asked=${INSTALL_K3S_VERSION:-} own_folder=${INSTALL_K3S_BIN_DIR:-/opt/bin} ;;
  *) variable=INSTALL_RKE2_VERSION asked=${INSTALL_RKE2_VERSION:-} own_folder=${INSTALL_RKE2_TAR_PREFIX:-/opt/rke2}/bin ;;
esac
# sudo may leave /usr/local/bin out of PATH.
program=$(PATH=$own_folder:/usr/local/bin:$PATH command -v "$name") || program=
settings_folder=$(dirname "$0")
choose_version
check_selinux

# /tmp is often in memory.
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
case $version/$arch in
  # FILES
  *) file= ;;
esac
[ -n "$file" ] || stop "the server has no $name $version for $arch" "it has $offers"
"install_$name" "$@"
