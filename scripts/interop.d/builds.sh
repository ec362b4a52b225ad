#!/usr/bin/env bash
# What stowage makes of a Kustomization or a chart is what Kustomize and Helm make of it.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

pod() { printf 'apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\nspec:\n  containers:\n    - name: a\n      image: %s\n' "$1" "$2"; }
images() { stowage scan --render "$@" 2>>scan.log; }

mkdir -p site/{app,argo}
git init -q site
git -C site remote add origin https://git.example/team/site
pod web web >site/app/pod.yaml
for override in 'web=*:v2' 'web:v2' 'web=quay.io/b/web:*' 'web=quay.io/b/web'; do
  echo '{resources: [pod.yaml], images: [{name: web, newName: quay.io/a/web, newTag: v1}]}' >site/app/kustomization.yaml
  cat >site/argo/app.yaml <<YAML
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec: {source: {repoURL: "https://git.example/team/site", path: app, kustomize: {images: ["$override"]}}}
YAML
  ours=$(images site/argo)
  (cd site/app && kustomize edit set image "$override")
  same "the override $override" "$ours" "$(kustomize build site/app | stowage scan - 2>>scan.log)"
done
pass "Argo CD's image overrides give what kustomize edit set image gives"

mkdir -p part/templates charts top/templates
pod '{{ .Chart.Name }}' 'quay.io/a/{{ .Chart.Name }}:{{ .Chart.Version }}' >part/templates/pod.yaml
start_files charts charts
publish() {
  for version; do
    printf 'apiVersion: v2\nname: part\nversion: %s\n' "$version" >part/Chart.yaml
    quietly helm package part --destination charts
  done
  quietly helm repo index charts
}
publish 1.0.0 2.0.0
cat >top/Chart.yaml <<YAML
apiVersion: v2
name: top
version: 1.0.0
dependencies:
  - {name: part, alias: old, version: 1.x, repository: "$FILES"}
  - {name: part, alias: new, version: 2.x, repository: "$FILES"}
  - {name: part, alias: spare, version: 2.x, repository: "$FILES", condition: spare.enabled}
YAML
echo 'spare: {enabled: false}' >top/values.yaml
quietly helm dependency update top
expected=$(helm template top | stowage scan -)
same "Helm's own images" "$(xargs <<<"$expected")" "quay.io/a/new:2.0.0 quay.io/a/old:1.0.0"
same "a chart with its dependencies" "$(images top)" "$expected"
publish 1.1.0 2.1.0
rm -r top/charts
same "a chart with only its lock" "$(images top)" "$expected"
pass "aliases, conditions and Chart.lock give what Helm gives"

mkdir -p asks/templates
printf 'apiVersion: v2\nname: asks\nversion: 1.0.0\n' >asks/Chart.yaml
# asking BEFORE TAG AFTER: a chart with two pods, of which one has this tag and stands between these lines.
asking() {
  pod fixed quay.io/a/fixed:1 >asks/templates/fixed.yaml
  printf '%s\n' "{{ \$found := lookup \"v1\" \"ConfigMap\" \"a\" \"b\" }}" "$1" "$(pod web "quay.io/a/web:$2")" "$3" >asks/templates/pod.yaml
}
asking '' '{{ .Capabilities.KubeVersion.Minor }}' ''
refused "the version of Kubernetes decides" stowage scan --render asks
quietly stowage scan --render asks --kube-version 1.33.0
asking '{{ if semverCompare ">=1.21-0" .Capabilities.KubeVersion.Version }}' 1 '{{ end }}'
quietly stowage scan --render asks
asking '' "{{ dig \"data\" \"tag\" 1 \$found }}" ''
refused "can change an image" stowage scan --render asks
asking "{{ if \$found }}" 1 '{{ end }}'
refused "can change an image" stowage scan --render asks
asking "{{ if not \$found }}" 1 '{{ end }}'
quietly stowage scan --render asks
asking '{{ if .Values.enabled }}' "{{ dig \"data\" \"tag\" 1 \$found }}" '{{ end }}'
quietly stowage scan --render asks
pass "Helm's own Kubernetes version and a lookup are findings only where they decide an image"
