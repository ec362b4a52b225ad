# Run it as root on a node. It installs the programs below from the server, and starts containerd.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# fetch URL SHA256
fetch() {
  curl -K /etc/stowage/curlrc -fsS -o "$work/file" "$1"
  echo "$2  $work/file" | sha256sum -c --quiet
}

# put MODE PATH URL SHA256
put() {
  fetch "$3" "$4"
  install -D -m "$1" "$work/file" "$2"
}

# unpack FOLDER URL SHA256
unpack() {
  fetch "$2" "$3"
  mkdir -p "$1"
  tar -C "$1" -xzf "$work/file" --no-same-owner --no-overwrite-dir
}

# FILES

mkdir -p /etc/modules-load.d /etc/sysctl.d
printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe -a overlay br_netfilter
echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/50-kubernetes.conf
sysctl -q -p /etc/sysctl.d/50-kubernetes.conf

config=/etc/containerd/config.toml
ours=/etc/containerd/stowage.toml
if [ -e $ours ] && { [ ! -e $config ] || cmp -s $config $ours.installed; }; then
  cp $ours $config
  cp $ours $ours.installed
elif [ -e $ours ]; then
  echo "note: $config is the node's own, so give it the config_path and the sandbox image in $ours" >&2
fi
systemctl daemon-reload
if command -v containerd >/dev/null; then
  systemctl enable containerd
  systemctl restart containerd
fi
systemctl enable kubelet
