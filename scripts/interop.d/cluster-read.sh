#!/usr/bin/env bash
# `cluster sync` reads a real kube-apiserver with no more than the manifests' role, and reads kubectl's output alike.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
ip link set lo up
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/api-server.bash
source "$REPO/scripts/interop.d/api-server.bash"

start_etcd
# Three pages of pods, with 30 images, a sidecar, and the nodes' pause image.
python3 "$REPO/scripts/interop.d/cluster-objects.py" "$ETCD" 2 600
start_api_server
use_sync_role
make_small_store

sync=$REPO/manifests/kubernetes/cluster-sync
for form in claim s3; do
  quietly kube apply --dry-run=server --validate=strict --warnings-as-errors -k "$sync/$form"
  kubectl kustomize "$sync/$form" >"$form.yml"
  same "the image of $form" "$(stowage scan "$form.yml")" "localhost/stowage:$(stowage --version | cut -d' ' -f2)"
done
for right in "list secrets" "list configmaps" "get pods" "delete pods" "list namespaces"; do
  # shellcheck disable=SC2086 # A right is two words.
  refused no kubectl auth can-i $right -A
done
pass "the CronJobs pass a server-side dry run, and their account may only list"

quietly kube create deployment idle --image registry.example/idle:1 --replicas 0
quietly kube create cronjob nightly --image registry.example/nightly:1 --schedule @daily
quietly kube apply -f - <<'YAML'
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gitrepositories.source.toolkit.fluxcd.io}
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names: {kind: GitRepository, plural: gitrepositories}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
YAML
echo '{apiVersion: source.toolkit.fluxcd.io/v1beta2, kind: GitRepository, metadata: {name: fleet},
  spec: {url: "https://git.example/fleet", ref: {branch: main}}}' | sed '1i ---' >fleet.yml
eventually kube apply -f fleet.yml

# counts ARGUMENT...: syncs, and prints the note's numbers of images, sources and doubts.
counts() { stowage cluster sync --json "$@" | jq -r '.cluster | "\(.images) \(.sources) \(.doubts | length)"'; }
same "what the account reads" "$(counts)" "34 1 0"
pass "it reads three pages of pods, idle workloads, and the one kind of Flux's that is installed"

# The CronJob's pod has no kubeconfig.
account=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs none /var/run
mkdir -p "$account"
cp state/ca.crt "$account/"
printf stowage >"$account/namespace"
printf %s "$(kube -n stowage create token stowage-cluster-sync)" >"$account/token"
same "what a pod reads" "$(
  unset KUBECONFIG
  KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=${API##*:} counts
)" "34 1 0"
pass "it reads the same from inside a pod"

# No controller runs that would give each namespace its account.
for namespace in $(kube get namespaces -o name); do
  quietly kube -n "${namespace#*/}" create serviceaccount default
done
read -ra arguments < <(sed -n 's/^kubectl \(get -A -o json .*\) > cluster.json$/\1/p' "$REPO/docs/cluster-access.md")
kube "${arguments[@]}" >cluster.json
raw=/apis/source.toolkit.fluxcd.io/v1beta2/gitrepositories
refused "kubectl get --raw $raw" stowage cluster sync --name north --from cluster.json
kube get --raw "$raw" >>cluster.json
same "what the file has" "$(counts --name north --from - <cluster.json)" "34 1 0"
kube "${arguments[@]/#-A/--namespace=default}" >part.json
refused "not the whole cluster" stowage cluster sync --name north --from part.json
pass "the manual's kubectl command gives the same, and one namespace is not taken for the cluster"

quietly kube patch clusterrole stowage-cluster-sync --type json -p '[{"op": "remove", "path": "/rules/3"}]'
eventually bash -c '! kubectl auth can-i list cronjobs -A'
refused "cannot list cronjobs.batch: 403 Forbidden" stowage cluster sync
same "the images in the note" "$(stowage cluster list --json | jq '.clusters[0].images')" 34
pass "a forbidden list fails the command, and takes nothing from the note"

for unit in "$REPO"/manifests/systemd/stowage-cluster-sync@.*; do
  sed "s|/usr/local/bin/stowage|$STOWAGE|" "$unit" >"stowage-cluster-sync@north.${unit##*.}"
done
said=$(systemd-analyze verify --man=no ./stowage-cluster-sync@north.* 2>&1) || fail "systemd-analyze verify: $said"
[[ $said != *stowage* ]] || fail "systemd-analyze verify: $said"
pass "systemd-analyze verifies the timer and its service"
