#!/usr/bin/env bash
# Charts that Helm packaged, indexed and pushed come back to Helm both ways.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir repo requirements
for name in classic modern; do
  quietly helm create "$name"
done
export GNUPGHOME=$WORK/gnupg
mkdir -m 700 "$GNUPGHOME"
quietly gpg --batch --passphrase '' --quick-generate-key charts@example.org rsa2048 sign
gpg --export >public.gpg
gpg --export-secret-keys >secret.gpg
gpgconf --kill gpg-agent
quietly helm package classic --version 1.2.3+build.4 --destination repo --sign --key charts@example.org --keyring secret.gpg
quietly helm package modern --version 2.0.0
quietly helm repo index repo
htpasswd -bc htpasswd alice secret 2>/dev/null
start_files nginx repo "auth_basic charts; auth_basic_user_file $WORK/htpasswd;"
start_registry upstream
quietly helm push --plain-http modern-2.0.0.tgz "oci://$REGISTRY/charts"

cat >requirements/charts.yml <<YAML
components:
  charts:
    charts:
      - {repo: "$FILES", name: classic, version: 1.2.3+build.4}
      - {ref: "oci://$REGISTRY/charts/modern", version: "2.x !=2.0.1"}
YAML
refused "helm repo add" stowage download
quietly helm repo add upstream "$FILES" --username alice --password secret
quietly stowage download
pass "download signs in as Helm does"
start_serve serve
quietly helm repo add mirror "$SERVE_URL/charts"

for archive in repo/classic-1.2.3+build.4.tgz modern-2.0.0.tgz; do
  file=$(basename "$archive" .tgz)
  name=${file%%-*} version=${file#*-}
  mkdir "by-repo-$name" "by-oci-$name"
  quietly helm pull "mirror/$name" --version "$version" --destination "by-repo-$name"
  quietly helm pull --plain-http "oci://$SERVE/charts/$name" --version "$version" --destination "by-oci-$name"
  cmp "$archive" "by-repo-$name"/*.tgz
  cmp "$archive" "by-oci-$name"/*.tgz
  pass "Helm pulls $name $version from the repository and from the registry"
done

quietly helm pull mirror/classic --verify --keyring public.gpg
quietly helm pull --plain-http "oci://$SERVE/charts/classic" --version 1.2.3+build.4 --verify --keyring public.gpg
pass "Helm verifies the chart's signature both ways"
