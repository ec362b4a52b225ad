#!/usr/bin/env bash
# A closure of 1,000 and of 10,000 packages, every tenth of them listed, and how much each command grows.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

sum() { sha256sum <"$1" | cut -c 1-64; }

# list FORMAT: the list of one distro.
list() {
  echo "architectures: [arm64]"
  echo "components: {tree: {packages: {tree: [$(seq -s, -f p%g 1 10 "$count")]}}}"
  echo "distros: {tree: {type: $1, repos: [{url: '$FILES/$count/repo', trusted: true}]}}"
}

start_files nginx .
for count in 1000 10000; do
  mkdir -p "$count/repo/repodata" "$count/requirements"
  cd "$count/repo"
  for ((n = 1; n <= count; n++)); do printf '%08d' "$n" >"p$n.deb"; done
  # A binary tree: each package depends on the next two. The rpm index is only ever resolved.
  sha256sum -- *.deb | awk -v count="$count" -v rpm=repodata/primary.xml '
    BEGIN { print "<metadata xmlns:rpm=\"http://linux.duke.edu/metadata/rpm\">" >rpm }
    {
      n = substr($2, 2) + 0; left = 2 * n; right = left < count ? left + 1 : count
      printf "Package: p%d\nVersion: 1\nArchitecture: all\nFilename: %s\nSize: 8\nSHA256: %s\n", n, $2, $1
      print left <= count ? "Depends: p" left ", p" right "\n" : ""
      printf "<package type=\"rpm\"><name>p%d</name><arch>noarch</arch><version epoch=\"0\" ver=\"1\" rel=\"1\"/>", n >rpm
      printf "<checksum type=\"sha256\">%s</checksum><location href=\"%s\"/><format><rpm:requires>", $1, $2 >rpm
      if (left <= count) printf "<rpm:entry name=\"p%d\"/><rpm:entry name=\"p%d\"/>", left, right >rpm
      print "</rpm:requires></format></package>" >rpm
    }
    END { print "</metadata>" >rpm }' >Packages
  printf 'SHA256:\n %s %d Packages\n' "$(sum Packages)" "$(wc -c <Packages)" >Release
  printf '<repomd><data type="primary"><checksum type="sha256">%s</checksum><location href="%s"/></data></repomd>\n' \
    "$(sum repodata/primary.xml)" repodata/primary.xml >repodata/repomd.xml
  cd ..
  list deb >requirements/tree.yml
  list rpm >rpm.yml
  cd ..
done

step "lock, rpm" 'rm -f stowage.lock' "$STOWAGE" lock -r rpm.yml
step lock 'rm -f requirements/stowage.lock' "$STOWAGE" lock
step download 'discard store' "$STOWAGE" download
step "download again" : "$STOWAGE" download
step "preflight --store" : "$STOWAGE" preflight --store store
step "gc --unlisted, with nothing to free" : "$STOWAGE" gc --unlisted --yes
# shellcheck disable=SC2016 # Each run has a server of its own, and so another URL.
step "serve's first index" fresh_serve \
  bash -c 'curl -fsS -o Packages "$SERVE_URL/deb/tree/dists/tree/main/binary-arm64/Packages"'
same "the packages served" "$(grep -c '^Package:' Packages)" 10000
# shellcheck disable=SC2016
step "preflight --registry" fresh_serve bash -c 'exec "$STOWAGE" preflight --registry "$SERVE_URL"'
