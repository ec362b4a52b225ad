#!/usr/bin/env bash
# What cosign signed and oras attached can be verified by tag against an arm64-only store.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

export COSIGN_PASSWORD=''
start_registry upstream
mkdir requirements
quietly cosign generate-key-pair --output-key-prefix publisher
quietly cosign generate-key-pair --output-key-prefix stranger

# No transparency log or other service is asked.
sign=(cosign sign --yes --key publisher.key --use-signing-config=false --tlog-upload=false --allow-http-registry)
make_image "$REGISTRY/tagged/app:1" oci
make_image "$REGISTRY/bundled/app:2" oci
quietly "${sign[@]}" --new-bundle-format=false "$REGISTRY/tagged/app@$(crane digest "$REGISTRY/tagged/app:1")"
quietly "${sign[@]}" --new-bundle-format=true "$REGISTRY/bundled/app@$(crane digest "$REGISTRY/bundled/app:2")"
echo '{"spdxVersion": "SPDX-2.3"}' >sbom.json
quietly oras attach --plain-http --artifact-type application/spdx+json "$REGISTRY/tagged/app:1" sbom.json

list_with() {
  cat >requirements/signed.yml <<YAML
components:
  signed:
    images:
      - {ref: "$REGISTRY/tagged/app:1", verify: {key: ../$1.pub}}
      - {ref: "$REGISTRY/bundled/app:2", verify: {key: ../$1.pub}}
YAML
}
list_with stranger
refused "2 failures" stowage download --arch arm64
list_with publisher
quietly stowage download --arch arm64
pass "download checks both forms of signature"

start_serve serve
verify=(cosign verify --insecure-ignore-tlog --allow-http-registry --trusted-root "$WORK/no-roots.json")
echo '{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}' >no-roots.json
quietly cosign verify --insecure-ignore-tlog --allow-http-registry --new-bundle-format=false --key publisher.pub "$SERVE/tagged/app:1"
quietly "${verify[@]}" --key publisher.pub "$SERVE/bundled/app:2"
refused "no matching" "${verify[@]}" --key stranger.pub "$SERVE/bundled/app:2"
pass "cosign verifies a .sig tag and a bundle by tag"

same "what oras discovers" \
  "$(oras discover --plain-http --distribution-spec v1.1-referrers-api --format json "$SERVE/tagged/app:1" |
    jq -r '(.referrers // .manifests)[].artifactType')" application/spdx+json
pass "oras discovers the SBOM"
