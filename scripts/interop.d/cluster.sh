#!/usr/bin/env bash
# The commands of docs/getting-started.md, as they stand there, boot a real kubeadm cluster and run a pod, and those of
# docs/upgrade-cluster.md upgrade it. Then the store is pruned beside it.
# OLD_KUBERNETES names the folder with the first guide's programs; the second's are on PATH.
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
# shellcheck source=scripts/interop.d/cluster/node.bash
source "$here/cluster/node.bash"
# shellcheck source=scripts/interop.d/cluster/getting-started.bash
source "$here/cluster/getting-started.bash"
# shellcheck source=scripts/interop.d/cluster/upgrade.bash
source "$here/cluster/upgrade.bash"
# shellcheck source=scripts/interop.d/cluster/prune.bash
source "$here/cluster/prune.bash"

# commands GUIDE SECTION [N]: the Nth block of commands, or the first, in the numbered section of docs/GUIDE.md.
commands() {
  awk -v section="$2." -v n="${3:-1}" '
    /^```/ { on = /sh$/ && inside && ++seen == n; next }
    /^## / { inside = $2 == section }
    on' "$REPO/docs/$1.md" | grep . || fail "docs/$1.md has no such commands in section $2"
}

# follow GUIDE SECTION [N]: runs them on the node.
follow() {
  local block
  block=$(commands "$@")
  quietly on_node bash -eo pipefail -c "$block"
}

# on_host COMMANDS: runs them on the internet host.
on_host() (
  cd host
  quietly env STOWAGE_MIRROR="*=$REGISTRY,*=$FILES" STOWAGE_MIRRORS_ONLY=true bash -ec "$1"
)

nothing_was_missed() {
  curl -fsS --noproxy '*' --cacert "$WORK/vm/state/ca.crt" -o "$WORK/metrics" https://192.0.2.1:5000/metrics
  if grep '^stowage_misses_total.* [1-9]' "$WORK/metrics"; then fail "the node asked for what the store lacks"; fi
}

NEW_KUBERNETES=$(dirname "$(command -v kubeadm)")
OLD_KUBERNETES=${OLD_KUBERNETES:-$NEW_KUBERNETES/../../old-kubernetes/bin}
[[ -x $OLD_KUBERNETES/kubeadm ]] || fail "there is no kubeadm in $OLD_KUBERNETES; .ci/run installs it"

ip link set lo up
export PATH=$WORK/bin:$PATH
mkdir bin host vm
ln -s "$STOWAGE" bin/stowage
unset -f stowage

export_first_bundle
export_upgrade
export_app_editions
kill "${PIDS[@]}"
mv host/*.tar vm/
rm -r host upstream upstream.data
pass "init, download, preflight and export, for both versions; upstream is gone"

start_node
cd vm
set_node_up
start_cluster
upgrade_cluster
prune_beside_cluster
