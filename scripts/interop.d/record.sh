#!/usr/bin/env bash
# Real clients work through `record` from an empty store, and then against what its list alone gives.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir -p upstream/{charts,bin/{amd64,arm64}} repos work
unset DOCKER_CONFIG
start_registry upstream
start_git git repos
start_files files upstream
sources=("${PIDS[@]}")
mirrors=(--mirrors-only --mirror "*=$REGISTRY" --mirror "https://get.example=$FILES" --mirror "https://git.example=$GIT")

make_image "$REGISTRY/quay.io/team/operator:1" docker
quietly crane tag "$REGISTRY/quay.io/team/operator:1" stable
make_image "$REGISTRY/docker.io/library/app:1" oci
make_image "$REGISTRY/ghcr.io/team/pinned:1" oci
make_image "$REGISTRY/ghcr.io/team/tool:1" oci
make_image "$REGISTRY/ghcr.io/team/probed:1" oci
pinned=ghcr.io/team/pinned@$(crane digest "$REGISTRY/ghcr.io/team/pinned:1")
for arch in amd64 arm64; do echo "$arch" >"upstream/bin/$arch/installer"; done
for name in web db; do quietly helm create "$name"; done
for version in 1.0.0 2.0.0; do quietly helm package web --version "$version" -d upstream/charts; done
quietly helm repo index upstream/charts --url https://get.example/charts
quietly helm package db --version 3.1.0
quietly helm push --plain-http db-3.1.0.tgz "oci://$REGISTRY/ghcr.io/charts"
echo one >work/file && commit work && git -C work tag v1
echo two >work/file && commit work
git clone -q --bare work repos/addons.git
export COSIGN_PASSWORD=''
quietly cosign generate-key-pair
quietly cosign sign --yes --key cosign.key --use-signing-config=false --tlog-upload=false --allow-http-registry \
  "$REGISTRY/ghcr.io/team/tool@$(crane digest "$REGISTRY/ghcr.io/team/tool:1")"
echo '{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}' >no-roots.json

start_containerd
# clients ARCH: each starts with nothing, and must get that architecture's content.
clients() {
  local arch=$1 image place
  place=$(mktemp -d -p "$WORK")
  mkdir "$place/root"
  quietly stowage node-config --url "$SERVE_URL" --for containerd --all-registries --store rehearsal --root "$place"
  for image in quay.io/team/operator:{1,stable} docker.io/library/app:1 "$pinned"; do
    quietly ctr images pull --hosts-dir "$place/etc/containerd/certs.d" --platform "linux/$arch" "$image"
    quietly ctr images mount --platform "linux/$arch" "$image" "$place/root"
    same "containerd's $image" "$(cut -d ' ' -f 2 "$place/root/id")" "$arch"
    quietly ctr images unmount --rm "$place/root"
  done
  quietly podman pull --tls-verify=false --arch "$arch" "$SERVE/ghcr.io/team/tool:1"
  same Podman "$(podman image inspect --format '{{.Architecture}}' "$SERVE/ghcr.io/team/tool:1")" "$arch"
  quietly podman rmi --all
  quietly cosign verify --key cosign.pub --insecure-ignore-tlog --trusted-root no-roots.json --allow-http-registry "$SERVE/ghcr.io/team/tool:1"
  quietly helm repo add --force-update site "$SERVE_URL/helm/get.example/charts"
  quietly helm pull site/web --version 1.0.0 -d "$place"
  quietly helm pull --plain-http "oci://$SERVE/ghcr.io/charts/db" --version 3.x -d "$place"
  cmp upstream/charts/web-1.0.0.tgz "$place/web-1.0.0.tgz"
  cmp db-3.1.0.tgz "$place/db-3.1.0.tgz"
  quietly git clone "$SERVE_URL/git/git.example/addons.git" "$place/clone"
  same git "$(cat "$place/clone/file") $(git -C "$place/clone" show v1:file)" "two one"
  same curl "$(curl -fsS "$SERVE_URL/files/get.example/bin/$arch/installer")" "$arch"
}
# Leaves containerd with nothing.
forget() {
  ctr images list -q | while read -r image; do ctr images remove --sync "$image" >/dev/null; done
  [[ -z $(ctr content list -q) ]] || fail "containerd has kept content"
}

start_server record record -r lists --store rehearsal "${mirrors[@]}"
clients amd64
forget
quietly crane digest --insecure "$SERVE/ghcr.io/team/probed:1"
refused MANIFEST_UNKNOWN crane pull --insecure "$SERVE/ghcr.io/team/absent:1" absent.tar
kill "$PID" && wait "$PID"
diff <(sed 1d lists/recorded.yml) - <<YAML
components:
  recorded:
    images:
      - docker.io/library/app:1
      - $pinned
      - {ref: "ghcr.io/team/tool:1", referrers: true}
      - quay.io/team/operator:1
      - quay.io/team/operator:stable
    charts:
      - {repo: "https://get.example/charts", name: "web", version: "1.0.0"}
      - {ref: "oci://ghcr.io/charts/db", version: "3.1.0"}
    git:
      - {url: "https://git.example/addons.git", refs: ["HEAD"]}
      - {url: "https://git.example/addons.git", refs: ["main"]}
      - {url: "https://git.example/addons.git", refs: ["v1"]}
    files:
      - https://get.example/bin/\${arch}/installer  # guess: only amd64 was pulled
YAML
pass "containerd, Podman, cosign, Helm, git and curl work from an empty store, and just what they pulled is recorded"

mkdir alone
cp lists/recorded.yml alone/
quietly stowage download -r alone --store far "${mirrors[@]}"
quietly stowage preflight -r alone --store far

# Only a running workload asks for this one.
quietly crane copy "$REGISTRY/quay.io/team/operator:1-amd64" "$REGISTRY/quay.io/team/sidecar:7"
cp -r far later
start_server record record -r alone --store later "${mirrors[@]}"
quietly stowage node-config --url "$SERVE_URL" --for containerd --all-registries --store later --root node
quietly ctr images pull --hosts-dir node/etc/containerd/certs.d --platform linux/amd64 quay.io/team/sidecar:7
forget
kill "$PID" && wait "$PID"
grep -q 'quay.io/team/sidecar:7 for arm64: it has no arm64 image' record.log || fail "the summary does not name it"
quietly stowage preflight -r alone --store later --arch amd64
status=0
stowage preflight -r alone --store later --arch arm64 --json >report.json 2>/dev/null || status=$?
same preflight "$status $(jq -r '.missing[].ref' report.json)" "1 quay.io/team/sidecar:7"
pass "an image with no arm64 build makes preflight fail by its name"

kill "${sources[@]}"
is_gone() { ! kill -0 "$1" 2>/dev/null; }
for source in "${sources[@]}"; do eventually is_gone "$source"; done
start_serve serve --store far
for arch in amd64 arm64; do
  clients "$arch"
  forget
done
pass "with the upstream stopped, the same clients are satisfied on both architectures"
