#!/usr/bin/env bash
# A Flux and an Argo CD tree cross the gap. With upstream stopped and node-config's components applied
# by Kustomize, Helm and git get every source, and every image that they render pulls.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream
upstream=("$PID")
for tag in chart oci values patched hook addon argo inflated; do
  make_image "$REGISTRY/apps/web:$tag" oci
done

mkdir -p web/templates charts git/addons/{deploy,values} fleet/{cluster,flux/base,flux/site,argo,inflated} requirements
printf 'apiVersion: v2\nname: web\nversion: 1.0.0\nkubeVersion: ">=1.25.0"\n' >web/Chart.yaml
printf 'tag: chart\nhook: false\n' >web/values.yaml
pod() { printf 'apiVersion: v1\nkind: Pod\nmetadata: {name: "%s", annotations: {%s}}\nspec: {containers: [{name: a, image: "%s"}]}\n' "$1" "${3:-}" "$REGISTRY/apps/web:$2"; }
pod '{{ .Release.Name }}' '{{ .Values.tag }}' >web/templates/pod.yaml
{ echo '{{ if .Values.hook }}'; pod hook hook 'helm.sh/hook: pre-install'; echo '{{ end }}'; } >web/templates/hook.yaml
pod test absent 'helm.sh/hook: test' >web/templates/test.yaml
quietly helm package web --destination charts
quietly helm repo index charts
quietly helm push --plain-http charts/web-1.0.0.tgz "oci://$REGISTRY/charts"
start_files charts charts
upstream+=("$PID")
CHARTS=$FILES

pod addon base >git/addons/deploy/pod.yaml
printf 'resources: [pod.yaml]\nimages: [{name: "%s", newTag: addon}]\n' "$REGISTRY/apps/web" >git/addons/deploy/kustomization.yaml
echo 'tag: argo' >git/addons/values/web.yaml
commit git/addons
start_git git git
upstream+=("$PID")

cat >fleet/cluster/apps.yaml <<YAML
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./flux/site
  postBuild: {substitute: {TAG: oci}}
YAML
cat >fleet/flux/base/all.yaml <<YAML
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: stable}
spec: {url: "$CHARTS"}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: web}
spec: {url: "oci://$REGISTRY/charts/web", ref: {semver: 1.x}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: addons}
spec: {url: "$GIT/addons", ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: addons}
spec: {sourceRef: {kind: GitRepository, name: addons}, path: ./deploy}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: classic}
spec:
  chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: stable}}}
  valuesFrom: [{kind: ConfigMap, name: values}]
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: modern}
spec: {chartRef: {kind: OCIRepository, name: web}, values: {tag: "\${TAG}"}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: post}
spec:
  chartRef: {kind: OCIRepository, name: web}
  postRenderers: [{kustomize: {images: [{name: "$REGISTRY/apps/web", newTag: patched}]}}]
YAML
echo 'resources: [all.yaml]' >fleet/flux/base/kustomization.yaml
echo 'tag: values' >fleet/flux/site/values.yaml
cat >fleet/flux/site/kustomization.yaml <<YAML
namespace: apps
resources: [../base]
configMapGenerator: [{name: values, files: [values.yaml], options: {disableNameSuffixHash: true}}]
patches:
  - target: {kind: HelmRelease, name: classic}
    patch: '[{"op": "add", "path": "/spec/values", "value": {"hook": true}}]'
YAML
cat >fleet/argo/all.yaml <<YAML
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  sources:
    - {repoURL: "$CHARTS", chart: web, targetRevision: 1.0.0, helm: {valueFiles: [\$values/values/web.yaml]}}
    - {repoURL: "$GIT/addons", targetRevision: main, ref: values}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: each}
spec:
  generators: [{list: {elements: [{name: one, url: "$REGISTRY/charts"}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec: {source: {repoURL: "{{url}}", chart: web, targetRevision: 1.0.0}}
YAML
echo 'resources: [all.yaml]' >fleet/argo/kustomization.yaml
echo "helmCharts: [{name: web, repo: '$CHARTS', valuesInline: {tag: inflated}}]" >fleet/inflated/kustomization.yaml
commit fleet
echo 'components: {flux: {manifests: [../fleet/cluster]}, argo: {manifests: [../fleet/argo]}}' >requirements/apps.yml

same "a Kustomization's own chart" "$(stowage scan --render fleet/inflated 2>/dev/null | grep -v absent)" "$REGISTRY/apps/web:inflated"
quietly stowage download
same "the images" "$(stowage list --kind image --format names | sed 's/.*://' | xargs)" "addon argo chart hook oci patched values"
quietly stowage export -o bundle.tar
quietly stowage import bundle.tar --store far
kill "${upstream[@]}"
start_serve serve --store far
quietly env PATH=/nonexistent "$STOWAGE" preflight --store far --registry "$SERVE_URL"
pass "download follows both trees, and the far side checks them with no Helm"

# Argo CD cannot read a registry that is an address with a port.
quietly stowage node-config --for flux,argocd --store far --url "${SERVE_URL/127.0.0.1/localhost}" --root fleet
echo 'components: [../../stowage-flux]' >>fleet/flux/site/kustomization.yaml
echo 'components: [../stowage-argocd]' >>fleet/argo/kustomization.yaml
for tree in flux/site argo; do
  kustomize build "fleet/$tree"
  echo ---
done | kubectl patch --local -f - --type merge -p '{}' -o json >applied.json
# field KIND NAME PATH
field() { jq -er "select(.kind == \"$1\" and .metadata.name == \"$2\") | $3" applied.json; }
render() { helm template --skip-tests --plain-http "$@" 2>>helm.log; }

quietly git clone --depth 1 --branch main "$(field GitRepository addons .spec.url)" flux-clone
quietly git clone "$(field Application shop '.spec.sources[1].repoURL')" argo-clone
same "Flux's switch for plain HTTP" "$(field OCIRepository web .spec.insecure)" true
{
  kustomize build flux-clone/deploy
  render classic web --repo "$(field HelmRepository stable .spec.url)" -f fleet/flux/site/values.yaml --set hook=true
  render modern "$(field OCIRepository web .spec.url)" --version 1.x --set tag=oci
  render post "$(field OCIRepository web .spec.url)" --version 1.x --set tag=patched
  render shop web --repo "$(field Application shop '.spec.sources[0].repoURL')" --version 1.0.0 -f argo-clone/values/web.yaml
  render one "oci://$(field ApplicationSet each '.spec.generators[0].list.elements[0].url')/web" --version 1.0.0
} | grep -o "$REGISTRY/apps/web:[a-z]*" | sort -u >images
same "the rendered images" "$(wc -l <images)" 7
pass "Helm and git get every source from the patched URLs"

while read -r image; do
  for arch in amd64 arm64; do
    same "$image" "$(crane export --platform "linux/$arch" "$SERVE/${image/:/_}" - | tar -xO id)" "${image##*/} $arch"
  done
done <images
pass "every image in the render pulls"
