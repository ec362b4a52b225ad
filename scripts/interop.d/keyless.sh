#!/usr/bin/env bash
# cosign signs without a key at a certificate authority and a log of our own, in both of its forms. Then cosign and
# stowage must give the same verdict on each signature.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

ISSUER=https://issuer.example
IDENTITY=release@team.example

start_registry upstream
port=$(free_port)
services=http://127.0.0.1:$port
background services /usr/bin/python3 "$REPO/scripts/interop.d/keyless-services.py" "$port"
eventually listening "$port"
# The services note any public host that a program asks for.
export https_proxy=$services HTTPS_PROXY=$services

since=start-time=2020-01-01T00:00:00Z
quietly cosign trusted-root create --out trusted_root.json \
  --fulcio "url=$services,certificate-chain=authority.pem,$since" \
  --ctfe "url=$services,public-key=certificate-log.pub,$since" \
  --rekor "url=$services,public-key=transparency-log.pub,$since"

encoded() { base64 --wrap 0 | tr '+/' '-_' | tr -d =; }

# token CLAIMS: an unsigned token for the right issuer and identity, but for these claims.
token() {
  local claims
  claims=$(jq -cn --arg iss "$ISSUER" --arg email "$IDENTITY" "{\$iss, \$email, sub: \"a\", email_verified: true} + $1")
  echo "$(printf '{"alg":"RS256"}' | encoded).$(encoded <<<"$claims").AAAA"
}

# is_bundle FORM: prints true or false.
is_bundle() { if [[ $1 == bundle ]]; then echo true; else echo false; fi; }

# signed FORM NAME CLAIMS: makes the image FORM/NAME:1 and signs it.
signed() {
  local image=$REGISTRY/$1/$2:1
  make_image "$image" oci
  # With these variables, cosign does not ask the public service for its keys.
  SIGSTORE_CT_LOG_PUBLIC_KEY_FILE=certificate-log.pub SIGSTORE_REKOR_PUBLIC_KEY=transparency-log.pub \
    SIGSTORE_ROOT_FILE=authority.pem \
    quietly cosign sign --yes --allow-http-registry --use-signing-config=false --new-bundle-format="$(is_bundle "$1")" \
    --fulcio-url "$services" --rekor-url "$services" --identity-token "$(token "$3")" "$image@$(crane digest "$image")"
}

# alter FORM: adds a space to what was signed for FORM/altered:1. It still names the image.
alter() {
  local repository=$REGISTRY/$1/altered tag signature
  tag=$(crane digest "$repository:1" | tr : -)
  signature=$repository:$tag.sig
  [[ $1 == tag ]] || signature=$repository@$(crane manifest "$repository:$tag" | jq -r '.manifests[0].digest')
  crane manifest "$signature" >manifest.json
  crane blob "$repository@$(jq -r '.layers[0].digest' manifest.json)" >layer
  if [[ $1 == tag ]]; then
    printf ' ' >>layer
  else
    jq -c '.dsseEnvelope.payload |= (@base64d + " " | @base64)' <<<"$(<layer)" >layer.new
    mv layer.new layer
  fi
  quietly oras blob push --plain-http "$repository" layer
  jq ".layers[0] += $(described layer)" manifest.json >altered.json
  if [[ $1 == tag ]]; then
    quietly oras manifest push --plain-http "$signature" altered.json
    return
  fi
  crane manifest "$repository:$tag" | jq ".manifests[0] += $(described altered.json)" >index.json
  quietly oras manifest push --plain-http "$repository:altered-signature" altered.json
  quietly oras manifest push --plain-http "$repository:$tag" index.json
}

# described FILE: its digest and size, as in a descriptor.
described() { echo "{digest: \"sha256:$(sha256sum <"$1" | cut -d ' ' -f 1)\", size: $(wc -c <"$1")}"; }

# ask_cosign IMAGE KEY VALUE: KEY is identity or identity_regexp.
ask_cosign() {
  cosign verify --allow-http-registry --trusted-root trusted_root.json --certificate-oidc-issuer "$ISSUER" \
    "--certificate-${2/_/-}" "$3" "$1"
}

# ask_stowage IMAGE KEY VALUE: downloads the image into a new store.
ask_stowage() {
  rm -rf requirements store
  mkdir requirements
  cat >requirements/signed.yml <<YAML
verify:
  - {match: "$REGISTRY/*", issuer: "$ISSUER", $2: '$3', trusted_root: ../trusted_root.json}
components:
  signed:
    images: ["$1"]
YAML
  stowage download --arch arm64 --store store
}

# both_accept IMAGE [KEY VALUE]
both_accept() {
  quietly ask_cosign "$1" "${2:-identity}" "${3:-$IDENTITY}"
  quietly ask_stowage "$1" "${2:-identity}" "${3:-$IDENTITY}"
}

# both_refuse IMAGE COSIGN-SAYS STOWAGE-SAYS [KEY VALUE]
both_refuse() {
  refused "$2" ask_cosign "$1" "${4:-identity}" "${5:-$IDENTITY}"
  refused "$3" ask_stowage "$1" "${4:-identity}" "${5:-$IDENTITY}"
}

declare -A cosign_says=(
  [tag identity]="none of the expected identities" [bundle identity]="expected SAN value"
  [tag issuer]="none of the expected identities" [bundle issuer]="expected issuer value"
  [tag expired]="certificate expired" [bundle expired]="integrated time outside certificate validity"
  [tag altered]="matching bundle to payload" [bundle altered]="could not verify envelope"
)
for form in tag bundle; do
  signed $form right '{}'
  signed $form identity '{email: "stranger@team.example"}'
  signed $form issuer '{iss: "https://elsewhere.example"}'
  signed $form expired '{expired: true}'
  signed $form altered '{}'
  both_accept "$REGISTRY/$form/altered:1"
  alter $form

  both_accept "$REGISTRY/$form/right:1"
  both_refuse "$REGISTRY/$form/identity:1" "${cosign_says[$form identity]}" "another identity"
  both_refuse "$REGISTRY/$form/issuer:1" "${cosign_says[$form issuer]}" "another issuer"
  both_refuse "$REGISTRY/$form/expired:1" "${cosign_says[$form expired]}" "had expired"
  both_refuse "$REGISTRY/$form/altered:1" "${cosign_says[$form altered]}" "was altered"
  pass "as a $form, both take the right signature, and refuse a wrong identity, a wrong issuer, an expired and an altered one"
done

for regexp in 'team' '^\Qrelease@team.example\E$' '(?i)^RELEASE@' '^[[r]elease' '^[a-z&&0]+@' '{|@'; do
  both_accept "$REGISTRY/bundle/right:1" identity_regexp "$regexp"
done
for regexp in '^team' 'RELEASE' '\Q.*\E' '\<release'; do
  both_refuse "$REGISTRY/bundle/right:1" "expected SAN value" "another identity" identity_regexp "$regexp"
done
for regexp in '^release@.**' '.*+' 'e{1}{1}' '(?ix)release' '\u0072elease'; do
  both_refuse "$REGISTRY/bundle/right:1" "error parsing regexp" "not a regular expression" identity_regexp "$regexp"
done
pass "both match regular expressions alike"

# Behind the gap, cosign and Flux take the trusted root from the mirror.
rm -rf requirements store
mkdir requirements fleet far-fleet
controller=$REGISTRY/fluxcd/source-controller:v1.9.1
make_image "$controller" oci
printf '%s\n' 'trusted_root: ../trusted_root.json' \
  "components: {flux: {images: ['$controller'], manifests: [../fleet]}}" >requirements/flux.yml
for form in tag bundle; do
  cat >"fleet/$form.yaml" <<YAML
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: $form}
spec:
  url: oci://$REGISTRY/$form/right
  ref: {tag: "1"}
  verify:
    provider: cosign
    matchOIDCIdentity: [{issuer: "^$ISSUER\$", subject: "^$IDENTITY\$"}]
YAML
done
quietly stowage download --arch arm64 --store store
quietly stowage preflight --arch arm64 --store store
quietly stowage export --listed --arch arm64 --store store -o flux.tar
quietly stowage import flux.tar --store far
start_serve far --store far
rm trusted_root.json
curl -fsSO "$SERVE_URL/files/local/trusted-roots/trusted_root.json"
cp fleet/*.yaml far-fleet/
quietly stowage node-config --for flux --url "$SERVE_URL" --store far --root far-fleet
for form in tag bundle; do
  quietly ask_cosign "$SERVE/${REGISTRY/:/_}/$form/right:1" identity "$IDENTITY"
  printf '%s\n' "resources: [$form.yaml]" 'components: [stowage-flux]' >far-fleet/kustomization.yaml
  kustomize build far-fleet >patched.yaml
  for kept in "url: oci://$SERVE/" "subject: ^$IDENTITY" "provider: cosign" "name: stowage-trusted-root"; do
    grep -qF -- "$kept" patched.yaml || fail "the patched source lacks '$kept': $(<patched.yaml)"
  done
done
pass "cosign verifies from the mirror with the mirror's root, and Kustomize points Flux's sources at it"

[[ ! -e asked-hosts ]] || fail "a public host was asked for: $(sort -u asked-hosts)"
pass "neither asked for a public host"
