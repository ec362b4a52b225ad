#!/usr/bin/env bash
# An update that crosses as patches has upstream's digests, and its signature still holds.
# RELEASE_1 may name a binary of commit 82cb89d, to check what that makes of today's bundles.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream
export COSIGN_PASSWORD=''
quietly cosign generate-key-pair
echo '{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}' >no-roots.json
quietly openssl genpkey -algorithm ed25519 -out bundle.key
openssl pkey -in bundle.key -pubout -out bundle.pub
mkdir -p root/bin requirements
cp /bin/busybox /bin/bash root/bin/
unset DOCKER_CONFIG

for version in 1 2; do
  echo "$version" >root/id
  tar -C root --mtime="2026-0$version-01" -cf layer.tar bin id
  gzip -nc layer.tar >layer.tar.gz
  quietly crane append --oci-empty-base -f layer.tar -t "$REGISTRY/crane:$version"
  quietly crane append --oci-empty-base -f layer.tar.gz -t "$REGISTRY/gnu:$version"
  quietly podman import --arch amd64 layer.tar "$REGISTRY/podman:$version"
  quietly podman push --tls-verify=false "$REGISTRY/podman:$version"
  for name in crane gnu podman; do
    [[ $name == podman ]] || quietly crane mutate "$REGISTRY/$name:$version" --set-platform linux/amd64
    quietly cosign sign --yes --key cosign.key --use-signing-config=false --tlog-upload=false --allow-http-registry \
      "$REGISTRY/$name@$(crane digest "$REGISTRY/$name:$version")"
  done
  echo "{architectures: [amd64], components: {app: {images: [$(printf '"%s",' "$REGISTRY"/{crane,gnu,podman}:$version)]}}}" >requirements/app.yml
  quietly stowage download --referrers
  [[ $version == 2 ]] || quietly stowage export --listed --sign bundle.key -o first.tar
done

start_containerd
for effort in quick best; do
  stowage export --listed --sign bundle.key --since first.tar --patch="$effort" -o update.tar --json >export.json
  same "patched blobs" "$(jq '[.patched, .patch_saved_size > 10 * .size] | join(" ")' -r export.json)" "3 true"
  quietly stowage import first.tar update.tar --verify-key bundle.pub --store "$effort"
  quietly stowage gc --unlisted --imported --yes --store "$effort"
  quietly stowage preflight --imported --store "$effort"
  start_serve serve --store "$effort"
  for name in crane gnu podman; do
    image=$SERVE/$name@$(crane digest "$REGISTRY/$name:2")
    quietly ctr images pull --plain-http --platform linux/amd64 "$image"
    quietly ctr images remove --sync "$image"
    quietly cosign verify --key cosign.pub --insecure-ignore-tlog --trusted-root no-roots.json --allow-http-registry "$SERVE/$name:2"
  done
  pass "after --patch=$effort, containerd pulls by upstream's digests and cosign verifies, for crane's, GNU's and Podman's gzip"
done

same "the history's bundle and signer" \
  "$(stowage history --check --store best --json | jq -r '.entries[0].sources[1] | "\(.digest[7:]) \(.signer.fingerprint[7:])"')" \
  "$(tar -xOf update.tar stowage-bundle.json | sha256sum | cut -c 1-64) $(openssl pkey -pubin -in bundle.pub -outform der | sha256sum | cut -c 1-64)"
pass "the history has the digests that tar, openssl and sha256sum give"

# The stores of the released formats have every kind of artifact.
for format in "$REPO"/tests/it/released/format-[12].tar.gz; do
  tar -xzf "$format" bundle.tar
  quietly stowage import bundle.tar --store best
done
stowage list --store best --format cyclonedx >bom.json
validate() {
  "$(dirname "$(command -v crane)")/python" -c 'import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(sys.stdin.read()))' <"$1"
}
quietly validate bom.json
jq '.components[0].hashes[0].content = "short"' bom.json >bad.json
refused "does not match" validate bad.json
pass "the bill of materials is valid CycloneDX 1.6"

[[ -n ${RELEASE_1:-} ]] || exit 0
quietly stowage export --since first.tar -o plain.tar
quietly "$RELEASE_1" import first.tar plain.tar --store old
quietly "$RELEASE_1" verify --store old
refused "use a newer stowage" "$RELEASE_1" import update.tar --store old
pass "release 1 imports plain and listed bundles, and says that it is too old for patches"
