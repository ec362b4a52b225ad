# shellcheck shell=bash
# Follows docs/clusters.md: the cluster runs an image whose tag moves and which leaves the lists, and the store is pruned.

# export_apps BUNDLE IMAGE...: the next edition of a team's list.
export_apps() {
  mkdir -p host/apps
  printf '%s\n' "${@:2}" >host/apps/images.txt
  on_host "stowage download -r apps --store apps-store --arch amd64 --update
    stowage export --listed --label apps -r apps --store apps-store --arch amd64 -o $1"
}

# The second build of web:stable is the one that has a program in /usr/local/bin.
export_app_editions() {
  local name
  for name in web:1 web:stable unused:1 other:1; do image "docker.io/team/$name" ''; done
  export_apps apps-1.tar team/web:1 team/web:stable team/unused:1
  image docker.io/team/web:stable '' wrappers/pause
  export_apps apps-2.tar team/web:1 team/web:stable team/unused:1
  export_apps apps-3.tar team/other:1
}

# with_cluster COMMAND...: on the repository VM, with the cluster's kubeconfig.
with_cluster() { KUBECONFIG=$WORK/admin.conf no_proxy=192.0.2.1,192.0.2.10 NO_PROXY=192.0.2.1,192.0.2.10 "$@"; }

# serves NAME TAG: asks for the tags, since asking for a missing image would count as a miss.
serves() { curl -fsS --noproxy '*' --cacert state/ca.crt "https://192.0.2.1:5000/v2/team/$1/tags/list" | finds -F "\"$2\""; }

# web_has TEXT COMMAND...: whether busybox prints the text in the Deployment's pod.
web_has() { [[ $(kubectl exec deployment/web -- /bin/busybox "${@:2}") == "$1" ]]; }

# Leaves a pod of web:stable, and an old revision with web:1.
deploy_web() {
  quietly kubectl apply -f - <<'YAML'
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: web, image: 'team/web:1', command: [sleep, '9999999']}]
YAML
  quietly kubectl rollout status deployment/web --timeout=4m
  quietly kubectl set image deployment/web web=team/web:stable
  quietly kubectl rollout status deployment/web --timeout=4m
}

remove_node_images() {
  quietly on_node sh -ec 'ctr --namespace k8s.io images list --quiet | xargs ctr --namespace k8s.io images remove --sync'
  same "the node's images" "$(on_node ctr --namespace k8s.io images list --quiet | wc -l)" 0
}

prune_beside_cluster() {
  local build
  quietly stowage import apps-1.tar
  patiently serves web stable
  deploy_web
  build=$(kubectl get pods --selector app=web -o json |
    jq -er '.items[].status.containerStatuses[]? | select(.image | endswith("web:stable")) | .imageID')
  quietly stowage import apps-2.tar
  quietly stowage import apps-3.tar
  quietly stowage gc --unlisted --imported --dry-run
  finds 'team/web:stable' <"$WORK/last.out" || fail "with no note, the prune would keep the image anyway"
  finds 'knows of no cluster' <"$WORK/last.out" || fail "gc does not say that it knows of no cluster"

  on_node cat /etc/kubernetes/admin.conf >"$WORK/admin.conf"
  quietly with_cluster stowage cluster sync
  stowage gc --unlisted --imported --yes --json >"$WORK/gc.json"
  same "what the prune dropped" "$(jq -r '[.removed[].name] | join(" ")' "$WORK/gc.json")" docker.io/team/unused:1
  pass "cluster sync, and a prune that drops only what the cluster does not use"

  remove_node_images
  quietly kubectl delete pods --selector app=web
  quietly kubectl run first-build --image "$build" -- sleep 9999999
  patiently web_has pause ls /usr/local/bin
  quietly kubectl wait --for=condition=Ready pod/first-build --timeout=4m
  same "the build that ran before the tag moved" "$(kubectl exec first-build -- /bin/busybox find /usr/local/bin)" /usr/local/bin
  quietly kubectl rollout undo deployment/web
  patiently web_has web:1 cat /id
  nothing_was_missed
  pass "a node with no images starts the pod, by its tag and by its earlier build, and rollout undo works"

  quietly with_cluster stowage preflight --cluster --store store --strip-prefix 192.0.2.1:5000
  quietly with_cluster stowage preflight --cluster --registry https://192.0.2.1:5000 --ca-file state/ca.crt
  pass "preflight --cluster, against the store and the server"
}
