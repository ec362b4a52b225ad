#!/usr/bin/env bash
# A closure of 1,000 and of 10,000 deb packages, and how much each command grows.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_files nginx .
for count in 1000 10000; do
  mkdir -p "$count/repo" "$count/requirements"
  cd "$count/repo"
  for ((n = 1; n <= count; n++)); do printf '%08d' "$n" >"p$n.deb"; done
  # A binary tree: each package depends on the next two.
  sha256sum -- *.deb | awk -v count="$count" '{
    n = substr($2, 2) + 0
    printf "Package: p%d\nVersion: 1\nArchitecture: all\nFilename: %s\nSize: 8\nSHA256: %s\n", n, $2, $1
    if (2 * n <= count) printf "Depends: p%d, p%d\n", 2 * n, 2 * n < count ? 2 * n + 1 : count
    print ""
  }' >Packages
  printf 'SHA256:\n %s %d Packages\n' "$(sha256sum <Packages | cut -c 1-64)" "$(wc -c <Packages)" >Release
  cd ..
  cat >requirements/tree.yml <<YAML
architectures: [arm64]
components: {tree: {packages: {tree: [p1]}}}
distros: {tree: {type: deb, repos: [{url: "$FILES/$count/repo", trusted: true}]}}
YAML

  step lock 'rm -f requirements/stowage.lock' "$STOWAGE" lock
  step download 'rm -rf store' "$STOWAGE" download
  step "download again" : "$STOWAGE" download
  step "preflight --store" : "$STOWAGE" preflight --store store
  start_serve "serve-$count"
  RUNS=1 step "serve's first index" : curl -fsS -o Packages "$SERVE_URL/deb/tree/dists/tree/main/binary-arm64/Packages"
  same "the packages served" "$(grep -c '^Package:' Packages)" "$count"
  cd ..
done
