# shellcheck shell=bash
# shellcheck disable=SC2016 # The variables in single quotes are jq's.
# Small stand-ins for Flux's and Argo CD's controllers. They read the resources of ./fleet, and leave all
# building and rendering to the real Kustomize and Helm. controllers.jq has what they decide themselves.
#
# Each takes one resource as JSON, and prints the resources that it applies, one a line.

decide() { jq -L "$REPO/scripts/interop.d/deployers" -rc "${@:2}" "include \"controllers\"; $1"; }

as_json() { kubectl patch --local -f - --type merge -p '{}' -o json | jq -c .; }

# A copy of the repository that a controller may change.
check_out() {
  rm -rf checkout
  mkdir checkout
  cp -r fleet/* checkout
}

reconcile_kustomization() {
  local folder written
  check_out
  folder=checkout/$(jq -r .spec.path <<<"$1")
  if [[ -f $folder/kustomization.yaml ]]; then
    written=$(<"$folder/kustomization.yaml")
  else
    written=$(cd "$folder" && jq -n '{resources: $ARGS.positional}' --args ./*.yaml)
  fi
  decide 'flux_kustomization($written)' --argjson written "$written" <<<"$1" >"$folder/kustomization.yaml"
  kustomize build --load-restrictor LoadRestrictionsNone "$folder" | as_json |
    decide 'substitute($owner; $cluster)' --argjson owner "$1" --slurpfile cluster cluster.json
}

reconcile_release() {
  local name overlay files values
  check_out
  decide 'release_name, .spec.postRenderers[0].kustomize, (.spec.chart.spec.valuesFiles | join(" ")),
    ([release_values($cluster), documented_values($cluster)] | unique[])' --slurpfile cluster cluster.json <<<"$1" >release.txt
  { read -r name && read -r overlay && read -ra files; } <release.txt
  # These files take the place of the chart's own values.
  ((${#files[@]} == 0)) || jq -n 'reduce inputs as $file ({}; . * $file)' "${files[@]/#/fleet/}" >checkout/chart/values.yaml
  mkdir checkout/render
  tail -n +4 release.txt | while read -r values; do
    helm template "$name" checkout/chart -f <(echo "$values") >checkout/render/all.yaml
    if [[ $overlay == null ]]; then
      as_json <checkout/render/all.yaml
    else
      jq '.resources = ["all.yaml"]' <<<"$overlay" >checkout/render/kustomization.yaml
      kustomize build checkout/render | as_json
    fi
  done
}

reconcile_application() {
  local source folder arguments
  check_out
  source=$(jq -c '.spec.source // .spec.sources[0]' <<<"$1")
  folder=checkout/$(jq -r .path <<<"$source")
  if [[ -f $folder/Chart.yaml ]]; then
    jq -r '.helm.valuesObject // .helm.values // {}' <<<"$source" >"$folder/inline.yaml"
    mapfile -t arguments < <(decide helm_arguments <<<"$1")
    (cd "$folder" && helm template "${arguments[@]}") | as_json
  else
    decide 'add_to_kustomization($source.kustomize)' --argjson source "$source" <"fleet/${folder#*/}/kustomization.yaml" \
      >"$folder/kustomization.yaml"
    mapfile -t arguments < <(jq -r '.kustomize.images[]' <<<"$source")
    ((${#arguments[@]} == 0)) || (cd "$folder" && kustomize edit set image "${arguments[@]}")
    kustomize build "$folder" | as_json
  fi
}

reconcile_application_set() {
  local folders
  folders=$(cd fleet && find ./* -type d -printf '%p\n' | cut -c 3-)
  decide '{template: (application_template | tojson), all: [parameters($folders | split("\n"))]}' \
    --arg folders "$folders" <<<"$1" >set.json
  if [[ $(jq .spec.goTemplate <<<"$1") == false ]]; then
    decide fill_plain_template <set.json
    return
  fi
  # Helm's `tpl` is Go's text/template with Sprig, as in Argo CD.
  mkdir -p filler/templates
  echo '{apiVersion: v2, name: filler, version: 1.0.0}' >filler/Chart.yaml
  printf '{{ range .Values.all }}\n---\n# An Application.\n{{ tpl $.Values.template . }}\n{{ end }}\n' >filler/templates/all.yaml
  helm template filler -f set.json | as_json
}

# Applies fleet/start, and all that follows from it. Prints the images of the pods.
deployed_images() {
  local resource
  grep -hv '^---' fleet/start/*.yaml | jq -c . >cluster.json
  # shellcheck disable=SC2094 # The file is meant to grow while it is read.
  while read -r -u 3 resource; do
    [[ $resource =~ \"kind\":\"([A-Za-z]+)\" ]]
    case ${BASH_REMATCH[1]} in
      Kustomization) reconcile_kustomization "$resource" ;;
      HelmRelease) reconcile_release "$resource" ;;
      Application) reconcile_application "$resource" ;;
      ApplicationSet) reconcile_application_set "$resource" ;;
    esac >applied.json
    cat applied.json >>cluster.json
  done 3<cluster.json
  jq -r 'select(.kind == "Pod") | .spec | (.containers + .initContainers)[].image' cluster.json | sort -u
}
