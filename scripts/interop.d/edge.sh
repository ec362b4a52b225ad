#!/usr/bin/env bash
# `export --kind image` gives an archive that containerd imports, and whose images its CRI finds with no registry.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

arch=$(dpkg --print-architecture)

# byte NUMBER
byte() { printf %b "\\x$(printf %02x "$1")"; }

# cri_has NAME: asks the CRI for an image, as the kubelet does before it pulls. The request is gRPC's frame
# around an ImageStatusRequest, whose lengths take one byte each for a name of up to 125 characters.
cri_has() {
  { printf '\0\0\0\0' && byte $((${#1} + 4)) && byte 10 && byte $((${#1} + 2)) && byte 10 && byte ${#1} && printf %s "$1"; } >request
  curl -fsS --noproxy '*' --http2-prior-knowledge --unix-socket "$WORK/containerd.sock" -H 'content-type: application/grpc' \
    -H 'te: trailers' --data-binary @request -o answer http://localhost/runtime.v1.ImageService/ImageStatus
  grep -qa sha256: answer
}

start_registry upstream
up=$REGISTRY
upstream_pid=$PID
for name in app:v1 pinned:v1 bare:v1; do make_image "$up/$name" oci; done
make_image "$up/old:v1" docker
pinned=$up/pinned:v1@$(crane digest "$up/pinned:v1")
bare=$up/bare@$(crane digest "$up/bare:v1")
echo '{}' >sbom.json
quietly oras attach --plain-http --artifact-type application/spdx+json "$up/app:v1" sbom.json
quietly oras push --plain-http "$up/settings:v1" sbom.json:application/json
cat >list.yml <<YAML
components:
  edge:
    images:
      - {ref: "$up/app:v1", referrers: true}
      - {ref: "$up/old:v1", alternates: ["$up/copy:v1"]}
      - $pinned
      - $bare
      - $up/settings:v1
    files: [{path: sbom.json}]
YAML
quietly stowage download -r list.yml
kill "$upstream_pid"
quietly stowage export --listed -r list.yml --kind image --arch "$arch" -o one.tar
quietly stowage export --kind image -o both.tar

cat >containerd.toml <<TOML
version = 2
root = "$WORK/containerd/root"
state = "$WORK/containerd/state"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
grpc.address = "$WORK/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
containerd.snapshotter = "native"
cni = {conf_dir = "$WORK/cni", bin_dir = "$WORK/cni"}
# containerd 2 imports through this service.
[[plugins."io.containerd.transfer.v1.local".unpack_config]]
platform = "linux/$arch"
snapshotter = "native"
TOML
background containerd containerd --config containerd.toml
eventually grep -q 'containerd successfully booted' containerd.log
export CONTAINERD_NAMESPACE=k8s.io

# imports ARGUMENT...: `ctr images import` must leave each image ready for a pod.
imports() {
  local name
  quietly ctr images import "$@"
  for name in "$up"/{app,old,copy,pinned}:v1 "$pinned" "$bare"; do eventually cri_has "$name"; done
  if cri_has "$up/settings:v1"; then fail "the CRI takes an artifact for an image"; fi
  for name in "$up/old:v1" "$bare"; do
    ctr run --rm --cgroup '' --runc-root "$WORK/runc" "$name" "stowage-$$" | finds ":v1 $arch" || fail "$name does not run"
  done
  ctr images list --quiet | xargs "$(type -P ctr)" --address "$WORK/containerd.sock" images remove --sync >/dev/null
  eventually lacks "$up/app:v1"
}
lacks() { ! cri_has "$1"; }

imports one.tar
imports both.tar
pass "ctr imports one architecture or two; the CRI finds tags, alternates and digests, and containers run"

# k3s and RKE2 import every platform.
# They use containerd's client, which is what `--local` asks for since ctr has two ways.
client=()
if ctr images import --help | finds -e --local; then client=(--local); fi
imports "${client[@]}" --all-platforms --no-unpack one.tar
pass "an import of all platforms misses nothing in an archive of one"

# RKE2 finds its programs with the library that crane reads a tar with.
quietly stowage export --kind image --arch "$arch" -o single.tar "$up/old:v1"
same "crane's content" "$(crane export - - <single.tar | tar -xO id)" "old:v1 $arch"
pass "crane reads the archive as one of Docker's"

quietly stowage export --kind image --since one.tar -o delta.tar
refused ctr: ctr images import delta.tar
quietly stowage import one.tar delta.tar --store far
quietly stowage verify --store far
same "the far store" "$(stowage list --store far --format names)" "$(stowage list --kind image,referrer --format names)"
pass "ctr refuses a delta, and stowage imports both"
