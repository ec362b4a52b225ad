#!/usr/bin/env bash
# The commands of docs/monthly-update.md, as they stand there, supply two sites from a real registry for two months.
# The sites differ in architecture and Kubernetes version. Then containerd and Podman pull what each should have.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/monthly.bash
source "$REPO/scripts/interop.d/monthly.bash"

declare -A arch=([north]=amd64 [south]=arm64) kube=([north]=1.35 [south]=1.33) server

for side in 'On the internet side' 'At each site'; do
  commands=$(blocks sh "$side")
  (($(wc -l <<<"$commands") <= 3)) || fail "'$side' has more than three commands"
  if grep -vE '^stowage [^;&|`$]+$' <<<"$commands"; then fail "a line of '$side' is not one command"; fi
  if grep -E -- '--(arch|component|distro|set|kube-version|label|site)\b' <<<"$commands"; then
    fail "'$side' repeats what the lists say"
  fi
done
pass "the guide has at most three commands on each side, and no flag that repeats the lists"

start_registry upstream
for image in web:1 web:2 legacy:1 debug:1 kubectl:1.35 kubectl:1.33; do make_image "$REGISTRY/team/$image" oci; done

mkdir -p net/{requirements,reports,chart/templates}
blocks yaml Once >net/requirements/sites.yml
printf '%s\n' 'apiVersion: v2' 'name: hook' 'version: 1.0.0' >net/chart/Chart.yaml
cat >net/chart/templates/pod.yaml <<YAML
apiVersion: v1
kind: Pod
metadata: {name: hook}
spec: {containers: [{name: hook, image: "$REGISTRY/team/kubectl:1.{{ .Capabilities.KubeVersion.Minor }}"}]}
YAML
quietly openssl genpkey -algorithm ed25519 -out net/bundle.key
quietly openssl pkey -in net/bundle.key -pubout -out bundle.pub

# list IMAGE...: what the lists have beside the chart.
list() {
  printf '%s\n' 'components:' '  apps:' '    charts: [{path: ../chart, render: true}]' '    images:'
  printf "      - $REGISTRY/team/%s\n" "$@"
} >net/requirements/apps.yml

# sync SITE IMAGE: does the work of the site's CronJob, for a cluster that runs one image.
sync() {
  cat >cluster.json <<JSON
{"apiVersion": "v1", "kind": "List", "items": [
  {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "$1"}},
  {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-system"}},
  {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"},
   "status": {"nodeInfo": {"architecture": "${arch[$1]}", "operatingSystem": "linux"}}},
  {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": "kube-system"},
   "spec": {"nodeName": "node", "containers": [{"name": "app", "image": "$REGISTRY/team/$2"}]}}]}
JSON
  quietly stowage cluster sync --store "$1/store" --name "$1" --from cluster.json
}

# update SITE MONTH: carries the site's bundle in, follows the guide there, and carries the report out.
update() {
  mkdir "$1/$2"
  cp "net/$2/$1.tar" "$1/$2/"
  STOWAGE_STATE=$WORK/$1/state follow "$1" 'At each site' "$2" "$1"
  cp "$1/$1.json" net/reports/
}

for site in north south; do
  mkdir -p "$site/state"
  quietly stowage trust add bundle.pub --store "$site/store"
  start_serve "$site" --store "$site/store" --state "$site/state"
  server[$site]=$SERVE
done
sync north legacy:1
sync south web:2
refused 404 curl -fsS "http://${server[south]}/v2/team/debug/manifests/1?ns=$REGISTRY"
eventually grep -q team/debug south/state/misses.json

list web:1 legacy:1
follow net 'On the internet side' november
for site in north south; do update "$site" november; done
pass "November: each site takes a whole, signed bundle, and writes its report"

list web:2
follow net 'On the internet side' december
gaps_of() { sed -n "/^reports\/$1.json/,/: Exported/p" net.out | grep "^    "; }
gaps_of north | finds "team/legacy:1.*cluster north runs it" || fail "north's running image is not named: $(<net.out)"
gaps_of south | finds "team/debug:1.*missed 1 time" || fail "south's miss is not named: $(<net.out)"
if gaps_of south | finds -E 'legacy|web:2'; then fail "south is said to lack what it does not: $(<net.out)"; fi
for site in north south; do
  (($(stat -c %s "net/december/$site.tar") * 10 < $(stat -c %s "net/november/$site.tar"))) || fail "$site's bundle is not small"
  update "$site" december
  quietly stowage verify --store "$site/store"
done
pass "December: each bundle is under a tenth of November's, and export names what the lists lack"

start_containerd
echo '{}' >"$DOCKER_CONFIG/config.json"
for site in north south; do
  images=(web:2 "kubectl:${kube[$site]}")
  [[ $site == south ]] || images+=(legacy:1)
  held=$(stowage list --store "$site/store" | grep -oE 'team/[a-z]+:[0-9.]+' | sort | xargs)
  same "$site's images" "$held" "$(printf 'team/%s\n' "${images[@]}" | sort | xargs)"
  for image in "${images[@]}"; do
    name=${server[$site]}/team/$image
    eventually curl -fsS "http://${server[$site]}/v2/team/${image/://manifests/}"
    quietly ctr images pull --plain-http --platform "linux/${arch[$site]}" "$name"
    quietly podman pull --tls-verify=false --arch "${arch[$site]}" "$name"
    same "$name" "$(cat "$(podman image mount "$name")/id")" "$image ${arch[$site]}"
  done
done
refused 'not found' ctr images pull --plain-http --platform linux/arm64 "${server[south]}/team/kubectl:1.35"
refused 'no match for platform' ctr images pull --plain-http --platform linux/amd64 "${server[south]}/team/web:2"
pass "containerd and Podman pull each site's own images; north keeps what its cluster runs, and the rest is pruned"
