# shellcheck shell=bash
# A real etcd and kube-apiserver on loopback, with no controllers and no nodes. Source it after lib.sh.

# start_etcd: sets $ETCD (its URL).
start_etcd() {
  local peer
  ETCD=http://127.0.0.1:$(free_port)
  peer=http://127.0.0.1:$(free_port)
  background etcd etcd --data-dir etcd --listen-client-urls "$ETCD" --advertise-client-urls "$ETCD" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" --unsafe-no-fsync
  eventually curl -fsS "$ETCD/health"
}

# shellcheck disable=SC2120 # Most callers add no argument.
# start_api_server [ARGUMENT...]: sets $API (its URL), and makes `kube` work. Its certificate is in the folder state.
start_api_server() {
  local port
  port=$(free_port)
  API=https://127.0.0.1:$port
  quietly stowage cert init --state state
  quietly openssl genrsa -out accounts.key 2048
  echo 'token,admin,1,system:masters' >tokens
  background apiserver kube-apiserver --etcd-servers "$ETCD" --bind-address 127.0.0.1 --secure-port "$port" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 \
    --tls-cert-file state/tls.crt --tls-private-key-file state/tls.key --token-auth-file tokens \
    --service-account-issuer test --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --authorization-mode RBAC "$@"
  API_PID=$PID
  trap finish_with_api_server EXIT
  write_kubeconfig admin.kubeconfig token
  eventually kube get --raw /readyz
}

# It would take a minute over SIGTERM once etcd has gone.
stop_api_server() {
  [[ -n $API_PID ]] || return 0
  kill -KILL "$API_PID" 2>/dev/null || true
  wait "$API_PID" 2>/dev/null || true
  API_PID=
}

# Hands the script's exit status on to `finish`.
finish_with_api_server() {
  local status=$?
  stop_api_server
  if ((status == 0)); then finish; else false || finish; fi
}

# write_kubeconfig FILE TOKEN: its one context is called north.
write_kubeconfig() {
  cat >"$WORK/$1" <<YAML
apiVersion: v1
kind: Config
current-context: north
clusters: [{name: north, cluster: {server: "$API", certificate-authority: state/ca.crt}}]
contexts: [{name: north, context: {cluster: north, user: me}}]
users: [{name: me, user: {token: "$2"}}]
YAML
}

# kubectl as the administrator.
kube() { kubectl --kubeconfig "$WORK/admin.kubeconfig" "$@"; }

# use_sync_role: applies the manifests' account, and has stowage sign in with it.
use_sync_role() {
  quietly kube apply -k "$REPO/manifests/kubernetes/cluster-sync/vm"
  write_kubeconfig sync.kubeconfig "$(kube -n stowage create token stowage-cluster-sync)"
  export KUBECONFIG=$WORK/sync.kubeconfig
  eventually kubectl auth can-i list pods -A
}

# make_small_store: makes the folder store, with one file in it.
make_small_store() {
  echo note >note.txt
  echo 'components: {app: {files: [{path: note.txt}]}}' >small.yml
  quietly stowage download -r small.yml
}
