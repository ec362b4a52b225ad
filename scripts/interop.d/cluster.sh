#!/usr/bin/env bash
# The commands of docs/getting-started.md, as they stand there, boot a real kubeadm cluster and run a pod.
# The server and the node have a network namespace each, joined by a veth, with no default route.
here=$(realpath "$(dirname "$0")")
if [[ ${1:-} != inside ]]; then
  # The node's cgroups are children of ours, and go when every process in the namespace has.
  GROUPS_OF_NODE=
  while IFS=: read -r _ controller path; do
    [[ -z $controller ]] || GROUPS_OF_NODE+=" /sys/fs/cgroup/${controller#name=}${path%/}/stowage-$$"
  done </proc/self/cgroup
  [[ -n $GROUPS_OF_NODE ]] || { echo "FAILED: this part needs cgroup v1" >&2 && exit 1; }
  export GROUPS_OF_NODE
  unshare --mount --net --pid --fork --kill-child=TERM --mount-proc bash "$0" inside &
  trap 'kill -KILL $!' TERM INT
  wait $!
  status=$?
  for group in $GROUPS_OF_NODE; do
    for _ in $(seq 100); do
      [[ -d $group ]] || continue 2
      find "$group" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
    done
    echo "FAILED: $group is left behind" >&2 && status=1
  done
  exit $status
fi
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/cluster/upstream.bash
source "$here/cluster/upstream.bash"

# step N: the guide's Nth block of commands.
step() { awk -v n="$1" '/^```/ { on = /sh$/ && ++seen == n; next } on' "$REPO/docs/getting-started.md"; }

# on_node COMMAND...
on_node() (
  for group in $GROUPS_OF_NODE; do echo $BASHPID >"$group/cgroup.procs"; done
  exec nsenter --target "$node" --all env -i HOME="$HOME" TMPDIR="$WORK/machine" PATH="$WORK/machine/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin" "$@"
)
ssh() { on_node "${@:2}"; }

ip link set lo up
export PATH=$WORK/bin:$PATH
mkdir bin host vm
ln -s "$STOWAGE" bin/stowage
unset -f stowage

cd host
quietly bash -ec "$(step 1 | head -n 1)"
# The stand-ins cannot have the checksums of upstream's own builds.
sed -i -E '/^ +(sha256|amd64|arm64):/d' requirements/runtime.yml
cd "$WORK"
start_upstream host/requirements
(cd host && quietly env STOWAGE_MIRROR="*=$REGISTRY,*=$FILES" STOWAGE_MIRRORS_ONLY=true bash -ec "$(step 1 | tail -n +2)")
kill "${PIDS[@]}"
mv host/site.tar vm/
rm -r host upstream upstream.data
pass "init, download, preflight and export; upstream is gone"

for group in $GROUPS_OF_NODE; do
  mkdir "$group"
  [[ $group != */cpuset/* ]] || for file in cpuset.{cpus,mems}; do cat "$group/../$file" >"$group/$file"; done
done
mkdir -p machine/bin
install "$here/cluster/machine.bash" machine/bin/boot
for name in kubeadm modprobe systemctl; do ln -s boot "machine/bin/$name"; done
# shellcheck disable=SC2016 # The inner shell expands these.
background node bash -c 'for group in $GROUPS_OF_NODE; do echo $$ >"$group/cgroup.procs"; done
  exec unshare -muinpCf --kill-child --mount-proc "$0"' "$WORK/machine/bin/boot"
eventually test -e machine/booted
node=$(pgrep -P "$PID")
PIDS+=("$node")
ip link add server type veth peer eth0 netns "$node"
ip address add 192.0.2.1/24 dev server
ip link set server up
on_node sh -ec 'ip link set lo up; ip address add 192.0.2.10/24 dev eth0; ip link set eth0 up'

cd vm
eval "$(step 2)" >"$WORK/serve.log" 2>&1
PIDS+=($!)
eventually grep -q '^listening on' "$WORK/serve.log"
quietly eval "$(step 3)"
if grep warning "$WORK/last.out"; then fail "node-config warned"; fi
pass "import, serve with TLS, and node-config"

quietly on_node bash -eo pipefail -c "$(step 4)"
if grep -i 'sandbox image' "$WORK/last.out"; then fail "kubeadm and containerd disagree"; fi
pass "install.sh and kubeadm init, with no default route"

quietly on_node bash -eo pipefail -c "$(step 5)"
kubectl() { on_node kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
same "the pod's image" "$(kubectl exec hello -- /bin/busybox cat /id)" busybox:1.37
quietly kubectl wait --for=condition=Ready --namespace kube-system pods --all --timeout=3m
same "kube-system's pods" "$(kubectl get pods --namespace kube-system -o name | wc -l)" 7
curl -fsS --noproxy '*' --cacert state/ca.crt -o metrics https://192.0.2.1:5000/metrics
if grep '^stowage_misses_total.* [1-9]' metrics; then fail "the node asked for what the store lacks"; fi
pass "a pod runs, and so do all of kube-system's"
