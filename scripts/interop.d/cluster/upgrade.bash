# shellcheck shell=bash
# Follows docs/upgrade-cluster.md, on the cluster that getting-started.bash has started.

# The bundle also brings another release of containerd.
export_upgrade() {
  sed -i -E '/containerd\/containerd/ s/[0-9]+\.[0-9]+\.[0-9]+/99.0.0/g' host/requirements/runtime.yml
  publish_containerd
  publish_kubernetes "$NEW_KUBERNETES"
  on_host "$(commands upgrade-cluster 1)"
}

# A DaemonSet, since a drain evicts every other pod. It notes each start of its container on the node.
start_steady_pod() {
  quietly kubectl apply -f - <<'YAML'
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: steady}
spec:
  selector: {matchLabels: {app: steady}}
  template:
    metadata: {labels: {app: steady}}
    spec:
      volumes: [{name: run, hostPath: {path: /run/steady}}]
      containers:
        - name: steady
          image: busybox:1.37
          volumeMounts: [{name: run, mountPath: /steady}]
          command: [sh, -c, 'echo started >>/steady/starts; exec sleep 9999999']
YAML
  quietly kubectl rollout status daemonset/steady --timeout=4m
}

# container_of LABEL: the container's id, how often it was restarted, and since when it runs.
container_of() {
  kubectl get pods --selector "$1" -o json |
    jq -er '.items[0].status.containerStatuses[0] | select(.ready) | "\(.containerID) \(.restartCount) \(.state.running.startedAt)"'
}

# is_still LABEL CONTAINER
is_still() { [[ $(container_of "$1") == "$2" ]]; }

# node_has FIELD VALUE
node_has() { [[ $(kubectl get node node -o "jsonpath={$1}") == "$2" ]]; }

# server_has VERSION: whether the server has taken the import in. Asking for the image itself would count as a miss.
server_has() {
  curl -fsS --noproxy '*' --cacert state/ca.crt https://192.0.2.1:5000/v2/registry.k8s.io/kube-apiserver/tags/list | finds -F "$1"
}

# running UNIT: the SHA-256 of the program that the unit's process was started from.
running() { on_node sh -c "sha256sum </proc/\$(cat /run/$1.pid)/exe"; }

upgrade_cluster() {
  local old new hello steady runtime
  old=$("$OLD_KUBERNETES/kubeadm" version -o short)
  new=$("$NEW_KUBERNETES/kubeadm" version -o short)
  start_steady_pod
  hello=$(container_of run=hello)
  steady=$(container_of app=steady)
  runtime=$(running containerd)

  quietly eval "$(commands upgrade-cluster 1 2)"
  patiently server_has "$new"
  refused "out of date" on_node stowage node-config --check
  follow upgrade-cluster 2
  refused "one step at a time" on_node sh /etc/stowage/install.sh
  refused "too early" on_node sh /etc/stowage/install.sh kubelet
  same kubeadm "$(on_node kubeadm version -o short)" "$new"
  same "the kubelet" "$(on_node kubelet --version)" "Kubernetes $old"
  pass "the bundle, node-config and kubeadm $new; install.sh refuses another order"

  follow upgrade-cluster 3
  if grep -F dl.k8s.io "$WORK/last.out"; then fail "kubeadm asked the internet"; fi
  same "the API server" "$(kubectl get --raw /version | jq -r .gitVersion)" "$new"
  patiently is_still run=hello "$hello"
  # The guide has the same command for other nodes, and it may run again here.
  follow upgrade-cluster 3 2
  pass "kubeadm upgrade plan, apply and node"

  # A drain refuses a pod that nothing would start again.
  quietly kubectl delete pod hello --now
  on_admin_host 4
  follow upgrade-cluster 5
  patiently node_has .status.nodeInfo.kubeletVersion "$new"
  same kubectl "$(kubectl version --client -o json | jq -r .clientVersion.gitVersion)" "$new"
  same "containerd before its step" "$(running containerd)" "$runtime"
  follow upgrade-cluster 6
  same "the running containerd" "$(running containerd)" "$(sha256sum <"$WORK/runtime/bin/containerd")"
  on_admin_host 7
  follow upgrade-cluster 7 2
  pass "drain, the kubelet, containerd by itself, uncordon and node-config --check"

  patiently kubectl rollout status --namespace kube-system daemonset/kube-proxy --timeout=10s
  patiently system_is_ready
  patiently is_still app=steady "$steady"
  same "the pod's starts" "$(kubectl exec daemonset/steady -- /bin/busybox cat /steady/starts)" started
  nothing_was_missed
  pass "the cluster is at $new, and a pod has run in one container since $old"
}

# on_admin_host SECTION: the guide's `kubectl` commands, for the node that is named `node`.
on_admin_host() { quietly on_node bash -ec "$(commands upgrade-cluster "$1" | sed 's/NODE/node/')"; }
