#!/usr/bin/env bash
# scan against Helm's and Kustomize's own output; preflight against docker-registry and a real program.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

quietly helm create web
printf 'image: {repository: quay.io/org/web, tag: v2}\n' >values.yaml
same "a chart's own values" "$(stowage scan web 2>/dev/null)" "$(helm template web | stowage scan - 2>/dev/null)"
quietly helm package web
same "a packed chart under --values" "$(stowage scan web-0.1.0.tgz --values values.yaml 2>/dev/null)" \
  "$(helm template web -f values.yaml | stowage scan - 2>/dev/null)"
pass "scan finds in a chart what helm template renders"

mkdir base prod
helm template web --skip-tests >base/web.yaml
printf 'resources: [web.yaml]\nimages: [{name: nginx, newName: quay.io/org/nginx}]\n' >base/kustomization.yaml
printf 'resources: [../base]\nimages: [{name: quay.io/org/nginx, newTag: v3}]\n' >prod/kustomization.yaml
same "a Kustomization" "$(stowage scan prod)" "$(kubectl kustomize prod | stowage scan -)"
pass "scan finds in a Kustomization what kubectl renders"

start_registry upstream
make_image "$REGISTRY/org/app:v1" docker
mkdir requirements
echo "$REGISTRY/org/app:v1" >requirements/images.txt
quietly stowage preflight --upstream --fail-on warning
quietly stowage download
quietly stowage preflight --store store --registry "$REGISTRY" --name-style short --fail-on warning
refused not-served stowage preflight --registry "$REGISTRY"
start_serve serve
quietly stowage preflight --registry "$SERVE_URL" --name-style mirror --fail-on warning
pass "preflight passes against docker-registry, the store and serve"

# This machine's busybox, in an image whose config says the other architecture.
if [[ $(uname -m) == x86_64 ]]; then native=amd64 foreign=arm64; else native=arm64 foreign=amd64; fi
quietly stowage preflight --store store --deep
quietly crane mutate "$REGISTRY/org/app:v1-$native" --set-platform "linux/$foreign" -t "$REGISTRY/org/liar:v1"
echo "$REGISTRY/org/liar:v1" >liar.txt
liar=(-r liar.txt --lock liar.lock --store liar --arch "$foreign")
refused "is built for $native" stowage download "${liar[@]}"
quietly stowage download --no-deep "${liar[@]}"
refused "is built for $native" stowage preflight "${liar[@]}"
pass "download and preflight find a real entrypoint of the wrong machine"

quietly crane delete "$REGISTRY/org/app@$(crane digest "$REGISTRY/org/app:v1")"
refused not-upstream stowage preflight --upstream
pass "preflight --upstream notices a deleted image"
