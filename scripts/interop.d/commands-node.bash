#!/usr/bin/env bash
# commands-node.bash FOLDER COMMANDS CHECK: a new node for commands.sh, which starts it in namespaces of its own.
# It has overlays on /etc, /usr, /var and /root, runs the page's COMMANDS in FOLDER, and then CHECK.
set -euo pipefail
[[ $$ == 1 ]] || { echo "this must run in namespaces of its own" >&2; exit 1; }
cd "$1"
for folder in etc opt usr var root; do
  mkdir $folder $folder.work
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/$folder.work" /$folder
done
mkdir -p /var/lib/{containerd,containers} here
for folder in /run /var/lib/{containerd,containers}; do mount -t tmpfs empty "$folder"; done
cd here
rm -rf /etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} /etc/{yum.repos.d,pip.conf,containerd,docker,stowage} /root/.{config,docker,pip}
echo 127.0.0.1 repo.test >>/etc/hosts
mkdir -p /etc/{containers,dnf/vars,docker} /root/.docker
echo 9 >/etc/dnf/vars/releasever
printf '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/containers/storage"\nrunroot = "/run/containers"\n' >/etc/containers/storage.conf
printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n' >/etc/containers/containers.conf
# The node's own settings, which no command may lose.
echo '{"data-root": "/srv/own"}' >/etc/docker/daemon.json
echo '{"auths": {"own.example": {"auth": "b3duOm93bg=="}}}' >/root/.docker/config.json
unset {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY DOCKER_{CONFIG,HOST} XDG_{CONFIG_HOME,RUNTIME_DIR}
unset SSL_CERT_{FILE,DIR} {CURL,REQUESTS}_CA_BUNDLE GIT_SSL_CAINFO "${!PIP_@}" "${!UV_@}"
export HOME=/root PIP_BREAK_SYSTEM_PACKAGES=1 CONTAINERD_SNAPSHOTTER=native

# cri METHOD MESSAGE: one call of the image service of containerd's CRI, which must succeed.
cri() {
  printf %b "$2" | curl -sS --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock -D cri.log -o /dev/null \
    -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- "http://localhost/runtime.v1.ImageService/$1" &&
    grep -q '^grpc-status: 0' cri.log
}

# Starts containerd with the node's files, unless it runs. It ends with the namespace.
need_containerd() {
  [[ ! -S /run/containerd/containerd.sock ]] || return 0
  containerd >containerd.log 2>&1 &
  for _ in $(seq 600); do
    if cri ImageFsInfo '\x00\x00\x00\x00\x00' 2>/dev/null; then return 0; fi
    sleep 0.05
  done
  cat containerd.log
  return 1
}

# The check must pass. Where the program is not installed, it must say that it could not ask, and find no other fault.
stowage() {
  if [[ $* != *--check ]]; then
    program=$(sed -E 's/.*--for ([^ ]+).*/\1/' <<<"$*")
    "$STOWAGE" "$@"
  elif [[ $program =~ ^(crio|docker|k3s|rke2)$ ]]; then
    if "$STOWAGE" "$@" >check.out; then return 1; fi
    cat check.out
    grep -q "^not asked  *$program:" check.out
    if grep -qE '^(failed|in the way|out of date|not restarted)' check.out; then return 1; fi
  else
    [[ $program != containerd ]] || need_containerd
    "$STOWAGE" "$@"
  fi
}

# A call of the CRI stands in for crictl, and skopeo, which reads the same files, for Docker.
crictl() {
  local frame
  need_containerd
  printf -v frame '\\x%02x' 0 0 0 0 $((${#2} + 4)) 10 $((${#2} + 2)) 10 ${#2}
  cri PullImage "$frame$2" || { cat cri.log; return 1; }
}
docker() {
  local verify
  verify=$(jq --arg host "${2%%/*}" '.["insecure-registries"] | index($host) | not' /etc/docker/daemon.json)
  skopeo copy "--src-tls-verify=$verify" "docker://$2" dir:pulled
}
ctr() { need_containerd && command ctr "$@"; }
dnf() { command dnf -y --noplugins "$@"; }

eval "$2"
eval "$3"
grep -q /srv/own /etc/docker/daemon.json
grep -q own.example /root/.docker/config.json
