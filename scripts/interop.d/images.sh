#!/usr/bin/env bash
# Downloads from a real registry with TLS and a password, and pulls with real clients.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream secure
quietly crane auth login "$REGISTRY" -u alice -p secret
export SSL_CERT_FILE=$WORK/upstream.crt
make_image "$REGISTRY/calico/cni:docker" docker
make_image "$REGISTRY/calico/cni:oci" oci
declare -A upstream
for format in docker oci; do
  upstream[$format]=$(crane digest "$REGISTRY/calico/cni:$format")
  for arch in amd64 arm64; do
    upstream[$format/$arch]=$(crane digest --platform "linux/$arch" "$REGISTRY/calico/cni:$format")
  done
done
unset SSL_CERT_FILE

mkdir requirements
printf 'quay.io/calico/cni:%s\n' docker oci >requirements/calico.txt
download=(download --mirrors-only --mirror "quay.io=$REGISTRY")
refused --ca-file stowage "${download[@]}"
DOCKER_CONFIG=$WORK/nobody refused 401 stowage "${download[@]}" --ca-file upstream.crt
quietly stowage "${download[@]}" --ca-file upstream.crt --store both
quietly stowage "${download[@]}" --ca-file upstream.crt --store arm64 --arch arm64
pass "download from docker-registry with htpasswd and TLS"

start_containerd

# pull_everywhere FORMAT ARCH: each client must get that architecture's own manifest.
pull_everywhere() {
  local format=$1 arch=$2 expected=${upstream[$1/$2]}
  local short=$SERVE/calico/cni:$format exact=$SERVE/quay.io/calico/cni:$format
  local namespace=(--namespace "$store-$arch")

  quietly ctr "${namespace[@]}" images pull --plain-http --platform "linux/$arch" "$short"
  quietly ctr "${namespace[@]}" content get "$expected"
  quietly ctr --namespace "hosts-$store-$arch" images pull --hosts-dir "$WORK/hosts" --platform "linux/$arch" \
    "quay.io/calico/cni:$format"
  quietly ctr --namespace "hosts-$store-$arch" content get "$expected"

  quietly podman pull --tls-verify=false --arch "$arch" "$exact"
  same "Podman's architecture" "$(podman image inspect --format '{{.Architecture}}' "$exact")" "$arch"
  quietly podman rmi --all --force

  rm -rf copy
  quietly skopeo --override-arch "$arch" copy --src-tls-verify=false "docker://$short" dir:copy
  same "skopeo's manifest" "$(skopeo manifest-digest copy/manifest.json)" "$expected"

  same "crane's content" "$(crane export --platform "linux/$arch" "$exact" - | tar -xO id)" "cni:$format $arch"
  pass "containerd, Podman, skopeo and crane pull $format $arch from the store '$store'"
}

# The mirror is the `server`, so containerd never turns to the real quay.io.
serve_store() {
  store=$1
  start_serve "serve-$store" --store "$store"
  mkdir -p hosts/quay.io
  printf 'server = "%s"\n[host."%s"]\n' "$SERVE_URL" "$SERVE_URL" >hosts/quay.io/hosts.toml
}

serve_store both
for format in docker oci; do
  same "the tag's digest" "$(crane digest "$SERVE/calico/cni:$format")" "${upstream[$format]}"
  pull_everywhere "$format" amd64
  pull_everywhere "$format" arm64
done

arch=$(dpkg --print-architecture)
same "the container's output" \
  "$(ctr --namespace "both-$arch" run --rm --cgroup '' --runc-root "$WORK/runc" "$SERVE/calico/cni:oci" "stowage-$$")" \
  "cni:oci $arch"
pass "containerd runs a container from it"

serve_store arm64
for format in docker oci; do
  pull_everywhere "$format" arm64
  same "a pin of upstream's index" \
    "$(crane export --platform linux/arm64 "$SERVE/calico/cni@${upstream[$format]}" - | tar -xO id)" "cni:$format arm64"
  quietly skopeo copy --all --src-tls-verify=false "docker://$SERVE/calico/cni:$format" "dir:all-$format"
done
refused "no match for platform" ctr images pull --plain-http --platform linux/amd64 "$SERVE/calico/cni:oci"
pass "an arm64-only store copies whole, and tells an amd64 node that nothing matches"

for store in both arm64; do
  quietly skopeo --override-arch arm64 copy "oci:$store:quay.io/calico/cni:oci" "dir:layout-$store"
  same "the layout's manifest" "$(skopeo manifest-digest "layout-$store/manifest.json")" "${upstream[oci/arm64]}"
done
pass "skopeo reads the store as an OCI layout"
