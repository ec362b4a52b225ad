# shellcheck shell=bash
# shellcheck disable=SC2016 # `${TAG}` and `$values` are for Flux and Argo CD.
# shellcheck disable=SC2089,SC2090 # The quotes in variables are JSON's.
# Writes the repository ./fleet for a seed. Its resources are JSON, so that the oracle can read them with jq.
#
# Functions return their text in $REPLY, as those of random.bash do.
# Each tag is used once, so a value that wins in the wrong place shows.

FLEET_URL=https://git.example/team/fleet

fresh() { REPLY=$1$((++COUNTER)); }
fresh_digest() { printf -v REPLY 'sha256:%064x' $((++COUNTER)); }
joined() { local IFS=, && REPLY=$*; }

# several MOST FUNCTION [ARGUMENT...]: a JSON list of up to MOST of the function's results.
several() {
  local items=() count
  roll $(($1 + 1))
  for ((count = REPLY; count > 0; count--)); do
    "${@:2}"
    items+=("$REPLY")
  done
  joined "${items[@]}"
  REPLY="[$REPLY]"
}

# put FILE TEXT: adds a document to a file of the repository.
put() {
  mkdir -p "fleet/${1%/*}"
  [[ ! -s fleet/$1 ]] || echo --- >>"fleet/$1"
  echo "$2" >>"fleet/$1"
}

# resource API KIND NAME BODY
resource() {
  REPLY='{"apiVersion": "'$1'", "kind": "'$2'", "metadata": {"name": "'$3'", "namespace": "apps"}, '$4'}'
}

pod() { resource v1 Pod "$1" '"spec": {"containers": [{"name": "main", "image": "'"$2"'"}]}'; }

image_name() { pick reg.example/web reg.example/web reg.example/api reg.example:5000/team/db mirror.example/web; }

# An item of a Kustomization's `images`.
image_override() {
  local fields form
  image_name
  fields='"name": "'$REPLY'"'
  pick name tag digest name+tag name+digest tag+digest
  form=$REPLY
  [[ $form != *name* ]] || { pick mirror.example/web mirror.example/other && fields+=', "newName": "'$REPLY'"'; }
  [[ $form != *tag* ]] || { fresh v && fields+=', "newTag": "'$REPLY'"'; }
  [[ $form != *digest* ]] || { fresh_digest && fields+=', "digest": "'$REPLY'"'; }
  REPLY="{$fields}"
}

# An argument of `kustomize edit set image`.
image_argument() {
  local name tag digest
  image_name && name=$REPLY
  fresh v && tag=$REPLY
  fresh_digest && digest=$REPLY
  pick "$name:$tag" "$name@$digest" "$name=*:$tag" "$name=*@$digest" "$name=mirror.example/web" \
    "$name=mirror.example/other:*" "$name=mirror.example/web:$tag" "$name=mirror.example/other:$tag@$digest"
  REPLY='"'$REPLY'"'
}

# An item of `patches` that changes a pod's image, or adds a container.
pod_patch() {
  local image target
  image_name && fresh "$REPLY:p" && image=$REPLY
  pick web api && target='"target": {"kind": "Pod", "name": "'$REPLY'"}'
  pick '- {op: replace, path: /spec/containers/0/image, value: \"'"$image"'\"}' \
    'apiVersion: v1\nkind: Pod\nmetadata: {name: any}\nspec: {initContainers: [{name: init, image: \"'"$image"'\"}]}'
  REPLY='{'$target', "patch": "'$REPLY'"}'
}

# overrides: the keys `images` and `patches`.
overrides() {
  local images
  several 3 image_override && images=$REPLY
  several 1 pod_patch
  REPLY='"images": '$images', "patches": '$REPLY
}

component() {
  local folder
  fresh component && folder=$REPLY
  image_name && fresh "$REPLY:c" && pod "$folder" "$REPLY" && put "$folder/pod.yaml" "$REPLY"
  overrides
  put "$folder/kustomization.yaml" \
    '{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["pod.yaml"], '"$REPLY"'}'
  REPLY='"../'$folder'"'
}

# pods [TAG]: a folder with two pods, and no Kustomization.
pods() {
  local folder
  fresh pods && folder=$REPLY
  fresh reg.example/web:b && pod web "$REPLY" && put "$folder/web.yaml" "$REPLY"
  fresh b && pick "reg.example/api:${1:-$REPLY}" "reg.example:5000/team/db:${1:-$REPLY}"
  pod api "$REPLY" && put "$folder/api.yaml" "$REPLY"
  REPLY=$folder
}

# overlay [TAG]: a base of pods, and up to two overlays on it. Returns the top folder.
overlay() {
  local folder resources='"web.yaml", "api.yaml"' components layers
  pods "$@" && folder=$REPLY
  roll 3
  for ((layers = REPLY; ; layers--)); do
    several 1 component && components=$REPLY
    overrides
    put "$folder/kustomization.yaml" '{"resources": ['"$resources"'], "components": '"$components, $REPLY}"
    ((layers > 0)) || break
    resources='"../'$folder'"'
    fresh overlay && folder=$REPLY
  done
  REPLY=$folder
}

# Some of the chart's values. A tag may be a number, which Helm prints in its own way.
values() {
  local image=() entries=()
  one_in 3 || { fresh '' && pick "\"t$REPLY\"" "\"1.${REPLY}0\"" "$REPLY" && image+=('"tag": '"$REPLY"); }
  one_in 3 && fresh reg.example/app && image+=('"repository": "'"$REPLY"'"')
  joined "${image[@]}" && entries+=('"image": {'"$REPLY"'}')
  one_in 3 && fresh j && pick "\"$REPLY\"" '""' && entries+=('"job": '"$REPLY")
  one_in 3 && pick true false && entries+=('"proxy": {"enabled": '"$REPLY"'}')
  one_in 4 && fresh reg.example/extra:e && entries+=('"extra": ["'"$REPLY"'"]')
  joined "${entries[@]}"
  REPLY="{$REPLY}"
}

# A key of the chart's values and a text to set it to, with a space between them.
setting() {
  fresh ''
  pick "image.tag s$REPLY" "image.tag 1.${REPLY}0" "image.tag $REPLY" "image.repository reg.example/set$REPLY" \
    "job s$REPLY" "proxy.enabled true" "proxy.enabled false" "proxy.tag s$REPLY"
}

chart() {
  local template=fleet/chart/templates/pods.yaml
  put chart/Chart.yaml '{"apiVersion": "v2", "name": "app", "version": "1.0.0"}'
  put chart/values.yaml '{"image": {"repository": "reg.example/web", "tag": "default"}, "proxy": {"enabled": true}, "job": "default"}'
  put chart/whole.yaml '{"image": {"repository": "reg.example/api", "tag": "whole"}, "proxy": {}}'
  mkdir fleet/chart/templates
  cat >"$template" <<'YAML'
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - {name: main, image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"}
    {{- if .Values.proxy.enabled }}
    - {name: proxy, image: "reg.example/proxy:{{ .Values.proxy.tag | default .Release.Name }}"}
    {{- end }}
    {{- with .Values.job }}
    - {name: job, image: "reg.example/job:{{ . }}"}
    {{- end }}
    {{- range $index, $image := .Values.extra }}
    - {name: "extra{{ $index }}", image: "{{ $image }}"}
    {{- end }}
YAML
}

# values_file PREFIX: a file of values in the chart's folder, by its name with a prefix.
values_file() {
  local name
  fresh values && name=$REPLY.yaml
  values && put "chart/$name" "$REPLY"
  REPLY='"'$1$name'"'
}

# data FILE KEY TEXT: a ConfigMap or a Secret. Returns the fields of a reference to it.
data() {
  local name kind section=data
  fresh data && name=$REPLY
  pick ConfigMap Secret && kind=$REPLY
  [[ $kind == ConfigMap ]] || section=stringData
  resource v1 "$kind" "$name" '"'$section'": {"'"$2"'": "'"${3//\"/\\\"}"'"}' && put "$1" "$REPLY"
  REPLY='"kind": "'$kind'", "name": "'$name'"'
}

# values_from FILE
values_from() {
  local path text
  if one_in 2; then
    values && data "$1" values.yaml "$REPLY" && REPLY="{$REPLY}"
  else
    setting && read -r path text <<<"$REPLY"
    data "$1" one "$text" && REPLY='{'$REPLY', "valuesKey": "one", "targetPath": "'$path'"}'
  fi
}

SOURCE_REF='"sourceRef": {"kind": "GitRepository", "name": "fleet"}'

# helm_release FILE
helm_release() {
  local spec files=''
  if one_in 2; then
    pick values whole && files='"chart/'$REPLY'.yaml"'
    values_file chart/ && files+=", $REPLY"
  fi
  spec='"chart": {"spec": {"chart": "./chart", '$SOURCE_REF', "valuesFiles": ['$files']}}'
  several 3 values_from "$1" && spec+=', "valuesFrom": '$REPLY
  one_in 4 || { values && spec+=', "values": '$REPLY; }
  one_in 3 && overrides && spec+=', "postRenderers": [{"kustomize": {'$REPLY'}}]'
  one_in 4 && spec+=', "targetNamespace": "target"'
  fresh release && resource helm.toolkit.fluxcd.io/v2 HelmRelease "$REPLY" '"spec": {'"$spec"'}' && put "$1" "$REPLY"
}

# flux_resource FILE SPEC
flux_resource() {
  fresh apply && resource kustomize.toolkit.fluxcd.io/v1 Kustomization "$REPLY" '"spec": {'"$SOURCE_REF, $2}"
  put "$1" "$REPLY"
}

# flux_kustomization FILE [nested]. A nested one may use a variable of the one that applies it.
flux_kustomization() {
  local outer='${OUTER}' spec='' tag='' stated='"OTHER": "x"' from=''
  if one_in 2; then
    pick '${TAG}' '${TAG:=fallback}' '${UNSET:=fallback}' && tag=$REPLY
    fresh from && data "$1" TAG "$REPLY" && from="{$REPLY}"
    one_in 2 && fresh stated && pick "$REPLY" "${2:+$outer}$REPLY" && stated='"TAG": "'$REPLY'"'
    spec='"postBuild": {"substitute": {'$stated'}, "substituteFrom": ['$from']}, '
  fi
  if one_in 4; then pods ${tag:+"$tag"}; else overlay ${tag:+"$tag"}; fi
  spec+='"path": "./'$REPLY'"'
  several 1 component && spec+=', "components": '$REPLY
  overrides && flux_resource "$1" "$spec, $REPLY"
}

# A Flux Kustomization that applies another and a release, and may patch them.
nested_flux() {
  local folder patches=()
  fresh cluster && folder=$REPLY
  flux_kustomization "$folder/all.yaml" nested
  helm_release "$folder/all.yaml"
  one_in 2 && put "$folder/kustomization.yaml" '{"resources": ["all.yaml"]}'
  one_in 2 && patches+=('{"target": {"kind": "HelmRelease"}, "patch": "kind: HelmRelease\nmetadata: {name: any}\nspec: {values: {job: \"${OUTER}\"}}"}')
  one_in 2 && image_override &&
    patches+=('{"target": {"kind": "Kustomization"}, "patch": "[{\"op\": \"add\", \"path\": \"/spec/images/-\", \"value\": '"${REPLY//\"/\\\"}"'}]"}')
  joined "${patches[@]}"
  flux_resource "$1" '"path": "./'"$folder"'", "patches": ['"$REPLY"'], "postBuild": {"substitute": {"OUTER": "outer"}}'
}

ARGO_REPOSITORY='"repoURL": "'$FLEET_URL'", "targetRevision": "main"'

parameter() {
  local name value
  setting && read -r name value <<<"$REPLY"
  pick false false true
  REPLY='{"name": "'$name'", "value": "'$value'", "forceString": '$REPLY'}'
}

# argo_helm PREFIX: the source of a chart. PREFIX is that of its files of values.
argo_helm() {
  local helm
  several 2 values_file "$1" && helm='"valueFiles": '$REPLY
  one_in 2 && values && helm+=', "valuesObject": '$REPLY
  one_in 3 && values && helm+=', "values": "'${REPLY//\"/\\\"}'"'
  one_in 4 && fresh named && helm+=', "releaseName": "'$REPLY'"'
  several 3 parameter
  REPLY='{'$ARGO_REPOSITORY', "path": "chart", "helm": {'$helm', "parameters": '$REPLY'}}'
}

argo_kustomize() {
  local source
  overlay && source='"path": "'$REPLY'"'
  several 3 image_argument && source+=', "kustomize": {"images": '$REPLY
  several 1 pod_patch && source+=', "patches": '$REPLY
  several 1 component
  REPLY='{'$ARGO_REPOSITORY', '$source', "components": '$REPLY'}}'
}

# application FILE
application() {
  local spec
  roll 5
  case $REPLY in
    0 | 1) argo_kustomize && spec='"source": '$REPLY ;;
    2 | 3) argo_helm '' && spec='"source": '$REPLY ;;
    4) argo_helm '$values/chart/' && spec='"sources": ['$REPLY', {'$ARGO_REPOSITORY', "ref": "values"}]' ;;
  esac
  fresh application && resource argoproj.io/v1alpha1 Application "$REPLY" '"spec": {'"$spec"'}' && put "$1" "$REPLY"
}

# list_generator KEY
list_generator() {
  local first
  fresh "$1" && first=$REPLY
  fresh "$1"
  REPLY='{"list": {"elements": [{"'$1'": "'$first'"}, {"'$1'": "'$REPLY'"}]}}'
}

# application_set FILE
application_set() {
  local go=false tag='{{tag}}' site='{{ site }}' path='{{path}}' generator source folder
  if one_in 2; then
    go=true
    pick '{{ .tag }}' '{{ .tag | upper }}' '{{ default `none` .missing }}-{{ trimPrefix `t` .tag }}' && tag=$REPLY
    site='{{ if hasSuffix `1` .site }}one{{ else }}{{ .site }}{{ end }}'
    path='{{ .path.path }}'
  fi
  list_generator tag && generator=$REPLY
  roll 3
  if ((REPLY == 0)); then
    fresh sites && folder=$REPLY
    for site in north south; do
      overlay && put "$folder/$site/kustomization.yaml" '{"resources": ["../../'"$REPLY"'"]}'
    done
    generator='{"matrix": {"generators": [{"git": {"repoURL": "'$FLEET_URL'", "revision": "main", "directories": [{"path": "'$folder'/*"}]}}, '$generator']}}'
    source='"path": "'$path'", "kustomize": {"images": ["reg.example/web=*:'$tag'"]}'
    site='{{path.basename}}'
    [[ $go == false ]] || site='{{ .path.basename }}'
  else
    if ((REPLY == 1)); then
      list_generator site && generator='{"matrix": {"generators": ['$generator', '$REPLY']}}'
    else
      site=only
    fi
    values_file ''
    source='"path": "chart", "helm": {"valueFiles": ['$REPLY'], "valuesObject": {"job": "'$site'"}, "parameters": [{"name": "image.tag", "value": "'$tag'"}]}'
  fi
  local name='{{tag}}'
  [[ $go == false ]] || name='{{ .tag }}'
  local template='{"metadata": {"name": "'$name-$site'"}, "spec": {"source": {'$ARGO_REPOSITORY', '$source'}}}'
  fresh set && resource argoproj.io/v1alpha1 ApplicationSet "$REPLY" \
    '"spec": {"goTemplate": '$go', "generators": ['"$generator"'], "template": '"$template}"
  put "$1" "$REPLY"
}

# generate_fleet SEED
generate_fleet() {
  start_from "$1"
  COUNTER=0
  chart
  resource source.toolkit.fluxcd.io/v1 GitRepository fleet '"spec": {"url": "'$FLEET_URL'", "ref": {"branch": "main"}}'
  put start/flux.yaml "$REPLY"
  flux_kustomization start/flux.yaml
  if one_in 2; then nested_flux start/flux.yaml; else helm_release start/flux.yaml; fi
  application start/argo.yaml
  if one_in 2; then application_set start/argo.yaml; else application start/argo.yaml; fi
  commit fleet
  git -C fleet remote add origin "$FLEET_URL"
}
