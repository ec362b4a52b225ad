# Installs a node's programs from the server. Run it as root:
#
#   sh install.sh              sets a new node up: adds what it lacks, and replaces no program
#   sh install.sh kubeadm      upgrades kubeadm
#   sh install.sh kubelet      upgrades the kubelet and kubectl, and restarts the kubelet
#   sh install.sh containerd   upgrades containerd, runc, the CNI plugins and crictl, and restarts containerd
#
# A step replaces only a file that this script installed, and that nobody has changed. With `--adopt` after
# it, it also replaces a program that was put in the same place by hand, and keeps it as NAME.before-stowage.
# Everything is fetched and checked before the first file changes. With DESTDIR set, the files go below that
# folder, and nothing is started.
set -eu
version=VERSION ipv6=IPV6

# Calls `put` or `unpack` for each file of this machine's architecture.
each_file() {
  : FILES
}

root=${DESTDIR:-}
settings_folder=$root/etc/stowage
# The SHA-256 and the path of each file that this script has installed.
ledger=$settings_folder/installed.sha256

. ./fetch.sh

sha256() { sha256sum <"$1" | cut -d ' ' -f 1; }

# existing PATH: prints the node's file that does the job of PATH, if any. It may be in another folder.
existing() {
  case $1 in
    /etc/systemd/system/*)
      name=${1#/etc/systemd/system/}
      folders='/etc/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system'
      ;;
    /usr/*bin/*)
      name=${1##*/}
      folders='/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin /opt/bin'
      ;;
    *)
      name=${1##*/}
      folders=${1%/*}
      ;;
  esac
  for folder in $folders; do
    if [ -e "$root$folder/$name" ] || [ -L "$root$folder/$name" ]; then
      # Where /usr/sbin is a link to /usr/bin, the file found may be PATH itself.
      if [ "$(realpath -m "$root$folder")/$name" = "$(realpath -m "$root${1%/*}")/${1##*/}" ]; then echo "$1"; else echo "$folder/$name"; fi
      return
    fi
  done
}

is_ours() { [ -f "$root$1" ] && [ ! -L "$root$1" ] && grep -qsxF "$(sha256 "$root$1")  $1" "$ledger"; }

is_packaged() { dpkg-query --root="$root/" -S "$1" >/dev/null 2>&1 || rpm --root="$root/" -qf "$1" >/dev/null 2>&1; }

# is_elsewhere PATH: whether the node has this program in another folder.
is_elsewhere() { [ -n "$(existing "$1")" ] && [ "$(existing "$1")" != "$1" ]; }

# is_due PATH: whether this run deals with the file, or with the archive for the folder.
is_due() {
  case $1 in
    */kubeadm) owner=kubeadm ;;
    */kubelet* | */kubectl) owner=kubelet ;;
    *) owner=containerd ;;
  esac
  [ "$step" = new ] || [ "$step" = $owner ] || return 1
  case $step:$1 in
    # A node with a runtime of its own gets no second one, and no part of one.
    new:/usr/local | new:*/containerd.service)
      runtime=$(existing /usr/bin/crio)$(existing /usr/local/bin/containerd)
      [ -z "$runtime" ] || is_ours "$runtime" || { [ "$1" != /usr/local ] && [ "$runtime" = /usr/local/bin/containerd ]; }
      ;;
    # These units would start a kubelet that is not there.
    *:*/kubelet.service*) ! is_elsewhere /usr/bin/kubelet ;;
  esac
}

# put MODE PATH URL SHA256
put() {
  is_due "$2" || return 0
  fetch_to "$work/file" "$3" "$4"
  mkdir -p "$work/new${2%/*}"
  chmod "$1" "$work/file"
  mv "$work/file" "$work/new$2"
}

# unpack FOLDER URL SHA256
unpack() {
  is_due "$1" || return 0
  fetch_to "$work/file" "$2" "$3"
  mkdir -p "$work/new$1"
  tar -C "$work/new$1" -xzf "$work/file" --no-same-owner -p
}

# check_version PATH: a new node may keep its kubeadm or kubelet only if that is of the cluster's version.
check_version() {
  case $1 in
    */kubeadm) said=$("$root$1" version -o short 2>/dev/null) || said= ;;
    */kubelet) said=$("$root$1" --version 2>/dev/null) || said= ;;
    *) return 0 ;;
  esac
  [ "${said##* }" = "$version" ] ||
    stop "this node has $1 ${said##* }, and not $version" "upgrade one step at a time, starting with \`sh $0 kubeadm\`, or give node-config --kubernetes"
}

# decide PATH: adds a fetched file to $work/install if it may be installed, and stops if the step cannot do without it.
decide() {
  held=$(existing "$1")
  if [ -z "$held" ]; then
    echo "$1" >>"$work/install"
  elif cmp -s "$work/new$1" "$root$held"; then
    :
  elif [ "$step" = new ]; then
    check_version "$held"
    echo "kept $held"
  elif [ "$held" = "$1" ] && is_ours "$1"; then
    echo "$1" >>"$work/install"
  else
    decide_on_own "$1" "$held"
  fi
}

# decide_on_own PATH HELD: as `decide`, where the node has a file of its own.
decide_on_own() {
  if [ "$1" != "$2" ] || [ "${1#/etc/}" != "$1" ] || is_packaged "$2"; then
    way_out="upgrade it the way that it was installed, such as with apt or dnf"
  elif [ -z "$adopt" ]; then
    way_out="\`sh $0 $step --adopt\` replaces it and keeps a copy"
  else
    echo "$1" >>"$work/install"
    return
  fi
  case ${1##*/} in
    kubeadm | kubelet | containerd | containerd-shim*) stop "$2 is the node's own" "$way_out" ;;
    *) echo "kept $2, which is the node's own" ;;
  esac
}

# Kubernetes does not support a kubelet that is newer than the API server.
check_order() {
  server=$(sed -n 's/.*image: .*kube-apiserver:\(v[0-9.]*\).*/\1/p' "$root/etc/kubernetes/manifests/kube-apiserver.yaml" 2>/dev/null) || server=
  if [ -z "$server" ] && [ -e "$root/etc/kubernetes/kubelet.conf" ]; then
    server=$(kubectl --kubeconfig "$root/etc/kubernetes/kubelet.conf" --request-timeout 20s get --raw /version |
      sed -n 's/.*"gitVersion": *"\(v[0-9.]*\).*/\1/p')
  fi
  [ -z "$server" ] || printf '%s\n' "${version%%-*}" "$server" | sort -CV ||
    stop "the API server is $server, so it is too early for the kubelet $version" "run \`kubeadm upgrade\` first"
}

# place PATH: installs a fetched file by renaming, so that a program is never half written, and may be running.
place() {
  if [ -e "$root$1" ] && ! is_ours "$1"; then
    cp -a --backup=numbered "$root$1" "$root$1.before-stowage"
  fi
  echo "$(sha256 "$work/new$1")  $1" >>"$ledger"
  install -D -m "$(stat -c %a "$work/new$1")" "$work/new$1" "$root$1.stowage-new"
  mv -fT "$root$1.stowage-new" "$root$1"
  echo "installed $1"
}

kernel_settings() {
  echo 'net.ipv4.ip_forward = 1'
  [ "$ipv6" = yes ] || return 0
  # With forwarding on, the kernel would drop a default route that it has learnt from a router.
  for device in $(ip -6 route show default proto ra | sed -n 's/.* dev \([^ ]*\).*/\1/p'); do
    grep -qx 0 "/proc/sys/net/ipv6/conf/$device/accept_ra" || echo "net/ipv6/conf/$device/accept_ra = 2"
  done
  echo 'net.ipv6.conf.all.forwarding = 1'
}

set_kernel_up() {
  mkdir -p /etc/modules-load.d /etc/sysctl.d
  printf '%s\n' overlay br_netfilter >/etc/modules-load.d/stowage-kubernetes.conf
  modprobe -a overlay br_netfilter
  # Only add to the file: an earlier run may have turned IPv6 forwarding on.
  settings=/etc/sysctl.d/50-stowage-kubernetes.conf
  kernel_settings | while read -r line; do
    grep -qsxF "$line" $settings || echo "$line" >>$settings
  done
  sysctl -q -p $settings
}

start_containerd() {
  [ -n "$(existing /usr/local/bin/containerd)" ] || return 0
  config=/etc/containerd/config.toml
  spare=/etc/containerd/stowage.toml
  if [ -e $spare ] && { [ ! -e $config ] || cmp -s $config $spare.installed; }; then
    cp $spare $config
    cp $spare $spare.installed
  fi
  systemctl enable containerd
  systemctl restart containerd
}

adopt=
case $* in
  '') step=new ;;
  kubeadm | kubelet | containerd) step=$1 ;;
  'kubeadm --adopt' | 'kubelet --adopt' | 'containerd --adopt') step=$1 adopt=yes ;;
  *) echo "usage: sh $0 [STEP [--adopt]], where STEP is kubeadm, kubelet or containerd" >&2 && exit 2 ;;
esac
[ "$step" != kubelet ] || check_order

# The programs take some hundred megabytes, and /tmp is often in memory.
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$work/new"
each_file
find "$work/new" -type f -printf '/%P\n' | sort >"$work/fetched"
[ "$step" = new ] || grep -q "/$step\$" "$work/fetched" ||
  stop "the server has no $step for $(uname -m)" "download it, and run \`stowage node-config\` again"
: >"$work/install"
while read -r path; do decide "$path" </dev/null; done <"$work/fetched"
while read -r path; do place "$path"; done <"$work/install"

[ -z "$root" ] || exit 0
systemctl daemon-reload
case $step in
  new)
    set_kernel_up
    start_containerd
    systemctl enable kubelet
    ;;
  kubelet) systemctl restart kubelet ;;
  containerd) start_containerd ;;
esac
