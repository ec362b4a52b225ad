#!/usr/bin/env bash
# What a node needs because it is a namespace on a shared machine, and no VM. It acts as the program that it is called as.
set -euo pipefail
own=$(realpath "$(dirname "$0")/..")

# The node's first process. It leaves the machine as a new Debian with no runtime, and nothing that it does reaches the host.
boot() {
  local folder group setting
  for folder in etc opt usr var; do
    mkdir -p "$own/$folder"/{upper,work}
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$own/$folder/upper,workdir=$own/$folder/work" "/$folder"
  done
  for folder in containerd kubelet; do
    mkdir -p "$own/$folder" "/var/lib/$folder"
    mount --bind "$own/$folder" "/var/lib/$folder"
  done
  mkdir -p "$own/../pods" /var/log/pods
  mount --bind "$own/../pods" /var/log/pods
  mount -t tmpfs run /run
  rm -rf /etc/{containerd,cni} /usr/bin/{containerd*,ctr} /usr/{bin,sbin}/runc /usr/{,local/}bin/kube* /lib/systemd/system/containerd.service /etc/apt/apt.conf.d/*
  rm -f /etc/resolv.conf /etc/apt/sources.list.d/*
  echo 'deb http://debian.invalid/debian bookworm main' >/etc/apt/sources.list
  echo 'nameserver 192.0.2.1' >/etc/resolv.conf
  hostname node
  mount -t sysfs sysfs /sys
  mount -t tmpfs cgroups /sys/fs/cgroup
  for group in $GROUPS_OF_NODE; do
    group=$(cut -d / -f 5 <<<"$group")
    mkdir "/sys/fs/cgroup/$group"
    mount -t cgroup -o "${group/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$group"
  done
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  # The kubelet sets these for the whole machine.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    echo 0 >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done
  mount --make-rshared /
  trap exit TERM
  touch "$own/booted"
  while :; do sleep 1 & wait; done
}

# stop PID: waits until it has ended.
stop() {
  kill "$1" 2>/dev/null || return 0
  tail --pid "$1" --sleep-interval 0.1 -f /dev/null
}

# There is no systemd to run the cgroups, and no CAP_SYS_RESOURCE.
fit_containerd() {
  local config=/etc/containerd/config.toml
  sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' $config
  grep -q restrict_oom_score_adj $config || sed -i '/^sandbox_image/a restrict_oom_score_adj = true' $config
}

# Runs a unit's last ExecStart, again and again as `Restart=always` would.
systemctl() {
  local unit=${2:-} start
  case $1 in
    status) echo 'Loaded: loaded' ;;
    is-enabled) echo enabled ;;
    is-active) kill -0 "$(cat "/run/$unit.pid")" && echo active ;;
    start | restart)
      [[ $unit != containerd ]] || fit_containerd
      start=$(find /etc/systemd/system/"$unit".service* -type f | sort | xargs sed -n 's/^ExecStart=//p' | tail -n 1)
      if mkdir "/run/$unit.started" 2>/dev/null; then
        setsid bash -c "while :; do source /var/lib/kubelet/kubeadm-flags.env; $start & echo \$! >/run/$unit.pid; wait; sleep 1; done" \
          </dev/null >"$own/../$unit.log" 2>&1 &
      elif [[ $1 == restart ]]; then
        stop "$(cat "/run/$unit.pid")"
      fi
      [[ $unit != containerd ]] || timeout 120 sh -c 'until ctr version; do sleep 0.2; done' >/dev/null 2>&1
      ;;
  esac
}

kubeadm() {
  # The Job that tries the cluster out gets 15 seconds, which a busy machine may not keep to.
  local ignored=(--ignore-preflight-errors 'SystemVerification,CreateJob')
  case "$1 ${2:-}" in
    'init --config') kubeadm_init "$3" ;;
    'upgrade plan') exec /usr/bin/kubeadm "$@" "${ignored[@]}" ;;
    'upgrade apply' | 'upgrade node') exec /usr/bin/kubeadm "$@" "${ignored[@]}" --patches "$own/patches" ;;
    *) exec /usr/bin/kubeadm "$@" ;;
  esac
}

# `kubeadm init --config FILE`, without systemd's cgroups, CAP_SYS_RESOURCE or a say over the kernel.
kubeadm_init() {
  local name
  mkdir "$own/patches"
  echo '{spec: {containers: [{name: etcd, livenessProbe: &old {httpGet: {path: /health}}, readinessProbe: *old, startupProbe: *old}]}}' \
    >"$own/patches/etcd.yaml"
  # On a busy machine a leader would lose its lease and exit.
  for name in kube-controller-manager kube-scheduler; do
    echo '[{op: add, path: /spec/containers/0/command/-, value: --leader-elect=false}]' >"$own/patches/$name+json.yaml"
  done
  # In an upgrade, the kubelet starts the new etcd only once its requests have timed out, and a server that is told to stop
  # waits for its watchers.
  echo '[{op: add, path: /spec/containers/0/command/-, value: --request-timeout=10s}]' >"$own/patches/kube-apiserver1+json.yaml"
  echo '{spec: {terminationGracePeriodSeconds: 2}}' | tee "$own/patches/kube-apiserver.yaml" >"$own/patches/etcd1.yaml"
  cat - >"$own/kubeadm.yaml" <<YAML
$(cat "$1")
patches: {directory: $own/patches}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
oomScoreAdj: 0
failSwapOn: false
syncFrequency: 3s
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
oomScoreAdj: 0
conntrack: {maxPerCore: 0}
YAML
  exec /usr/bin/kubeadm init --config "$own/kubeadm.yaml" --ignore-preflight-errors SystemVerification
}

# The host's kernel is not to be changed.
modprobe() { :; }

"$(basename "$0")" "$@"
