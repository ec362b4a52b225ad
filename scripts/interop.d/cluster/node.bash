# shellcheck shell=bash
# The node as the other machines see it: how it is started and reached. machine.bash is what runs inside it.

# on_node COMMAND...
on_node() (
  for group in $GROUPS_OF_NODE; do echo $BASHPID >"$group/cgroup.procs"; done
  exec nsenter --target "$node" --all env -i HOME="$HOME" TMPDIR="$WORK/machine" KUBECONFIG=/etc/kubernetes/admin.conf \
    PATH="$WORK/machine/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin" "$@"
)

# scp FILE HOST:FOLDER
scp() { on_node cp "$1" "${2#*:}"; }

kubectl() { on_node kubectl "$@"; }

# patiently COMMAND...: as `eventually`, for a cluster that shares two cores with a build.
patiently() {
  local deadline=$((SECONDS + 240))
  until "$@" >"$WORK/last.out" 2>&1; do
    ((SECONDS < deadline)) || { cat "$WORK/last.out" >&2; fail "it never succeeded: $*"; }
    sleep 1
  done
}

# Boots the node, as 192.0.2.10, and makes this namespace 192.0.2.1. Sets $node to its first process.
start_node() {
  local group file name
  for group in $GROUPS_OF_NODE; do
    mkdir "$group"
    [[ $group != */cpuset/* ]] || for file in cpuset.{cpus,mems}; do cat "$group/../$file" >"$group/$file"; done
  done
  mkdir -p machine/bin
  install "$REPO/scripts/interop.d/cluster/machine.bash" machine/bin/boot
  for name in kubeadm modprobe systemctl; do ln -s boot "machine/bin/$name"; done
  # shellcheck disable=SC2016 # The inner shell expands these.
  background node bash -c 'for group in $GROUPS_OF_NODE; do echo $$ >"$group/cgroup.procs"; done
    exec unshare -muinpCf --kill-child --mount-proc "$0"' "$WORK/machine/bin/boot"
  eventually test -e machine/booted
  node=$(pgrep -P "${PIDS[-1]}")
  PIDS+=("$node")
  ip link add server type veth peer eth0 netns "$node"
  ip address add 192.0.2.1/24 dev server
  ip link set server up
  on_node sh -ec 'ip link set lo up; ip address add 192.0.2.10/24 dev eth0; ip link set eth0 up'
}
