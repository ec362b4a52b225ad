# shellcheck shell=bash
# Follows docs/getting-started.md.

export_first_bundle() {
  (cd host && quietly bash -ec "$(commands getting-started 1 | head -n 1)")
  # The stand-ins cannot have the checksums of upstream's own builds.
  sed -i -E '/^ +(sha256|amd64|arm64):/d' host/requirements/runtime.yml
  start_upstream host/requirements
  publish_kubernetes "$OLD_KUBERNETES"
  on_host "$(commands getting-started 1 | tail -n +2)"
}

set_node_up() {
  local hash
  eval "$(commands getting-started 2)" >"$WORK/serve.log" 2>&1
  PIDS+=($!)
  eventually grep -q '^listening on' "$WORK/serve.log"
  quietly eval "$(commands getting-started 3)"
  hash=$(awk '/--ca-sha256/ { print $NF }' "$WORK/last.out")
  quietly on_node bash -ec "$(commands getting-started 3 2 | sed "s/HASH/$hash/")"
  if grep warning "$WORK/last.out"; then fail "node-config warned"; fi
  pass "import, serve with TLS, and node-config on a node with no store"
}

start_cluster() {
  follow getting-started 4
  if grep -i 'sandbox image' "$WORK/last.out"; then fail "kubeadm and containerd disagree"; fi
  pass "install.sh, node-config --check and kubeadm init, with no default route"

  follow getting-started 5
  same "the pod's image" "$(kubectl exec hello -- /bin/busybox cat /id)" busybox:1.37
  patiently system_is_ready
  nothing_was_missed
  pass "a pod runs, and so do all of kube-system's"
}

system_is_ready() {
  kubectl wait --for=condition=Ready --namespace kube-system pods --all --timeout=10s &&
    [[ $(kubectl get pods --namespace kube-system -o name | wc -l) == 7 ]]
}
