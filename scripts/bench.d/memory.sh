#!/usr/bin/env bash
# The memory for package indexes, Helm indexes and YAML that are just under their limits, and past them.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

RUNS=1 BESIDE=''
mkdir -p repo/repodata
start_files nginx repo
zeros=$(printf '%064d' 0)

# past NAME ARGUMENT...: a command that must be refused for a limit.
past() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  measure "$1: refused" 'rm -f stowage.lock' bash -c '! "$@" 2>said && grep -q "the limit of" said' - "$STOWAGE" "${@:2}"
}
within() { measure "$1" 'rm -f stowage.lock' "$STOWAGE" "${@:2}"; }
distro() {
  echo "{architectures: [arm64], components: {c: {packages: {d: [p1]}}}, distros: {d: {type: $1, repos: [{url: '$FILES', trusted: true}]}}}" >list.yml
}

# debs COUNT LENGTH: an index of stanzas with descriptions of that length.
debs() {
  awk -v count="$1" -v length_="$2" -v zeros="$zeros" 'BEGIN {
    for (text = "x"; length(text) < length_;) text = text text; text = substr(text, 1, length_)
    for (n = 1; n <= count; n++)
      printf "Package: p%d\nVersion: 1\nArchitecture: all\nFilename: pool/p%d.deb\nSize: 8\nSHA256: %s\nDescription: %s\n\n", n, n, zeros, text
  }' >repo/Packages
  printf 'SHA256:\n %s %s Packages\n' "$(sha256sum <repo/Packages | cut -c 1-64)" "$(stat -c %s repo/Packages)" >repo/Release
}
distro deb
debs 580000 3500
within "deb index, 2.1 GB of 580,000 packages" lock -r list.yml
debs 2000000 900
past "deb index, 2.1 GB of 2,000,000" lock -r list.yml
rm repo/Packages

# rpms COUNT SYMBOLS DISTINCT: an index of packages that provide symbols, which are the same in every DISTINCT-th.
rpms() {
  awk -v count="$1" -v symbols="$2" -v distinct="$3" -v zeros="$zeros" 'BEGIN {
    print "<metadata xmlns:rpm=\"http://linux.duke.edu/metadata/rpm\">"
    for (n = 1; n <= count; n++) {
      printf "<package type=\"rpm\"><name>p%d</name><arch>noarch</arch><version epoch=\"0\" ver=\"1\" rel=\"1\"/>", n
      printf "<checksum type=\"sha256\">%s</checksum><location href=\"p%d.rpm\"/><format><rpm:provides>\n", zeros, n
      for (s = 0; s < symbols; s++)
        printf "      <rpm:entry name=\"kernel(an_exported_symbol_with_a_rather_long_name_%d_%d)\" flags=\"EQ\" epoch=\"0\" ver=\"0x12345678\"/>\n", n % distinct, s
      print "</rpm:provides></format></package>"
    }
    print "</metadata>"
  }' | zstd -q >repo/primary.xml.zst
  echo "<repomd><data type='primary'><checksum type='sha256'>$(sha256sum <repo/primary.xml.zst | cut -c 1-64)</checksum>
    <location href='primary.xml.zst'/></data></repomd>" >repo/repodata/repomd.xml
}
distro rpm
rpms 850 20000 1
within "rpm index, 2.1 GB of kernels' symbols" lock -r list.yml
rpms 60000 17 60000
within "rpm index, a million distinct names" lock -r list.yml

awk -v zeros="$zeros" 'BEGIN {
  print "apiVersion: v1\nentries:"
  for (text = "x"; length(text) < 512;) text = text text
  for (n = 0; n < 262000; n++) {
    if (n % 100 == 0) printf "  c%d:\n", n / 100
    printf "  - apiVersion: v2\n    name: c%d\n    version: 1.%d.0\n    appVersion: 2.3.4\n    created: \"2026-01-01T00:00:00Z\"\n", n / 100, n % 100
    printf "    description: %s\n    digest: \"%s\"\n    home: https://example.com\n    keywords: [one, two, three]\n", text, zeros
    printf "    maintainers:\n    - name: A maintainer of charts\n      email: someone@example.com\n    sources:\n    - https://example.com/source\n"
    printf "    urls:\n    - https://example.com/releases/download/c%d-1.%d.0.tgz\n", n / 100, n % 100
  }
}' >repo/index.yaml
quietly helm create c7
quietly helm package c7 --version 9.0.0 -d repo
printf '  c7:\n  - {version: 9.0.0, urls: [c7-9.0.0.tgz]}\n' >>repo/index.yaml
echo "components: {c: {charts: [{repo: '$FILES', name: c7, version: 9.0.0}]}}" >list.yml
within "Helm index, $(($(stat -c %s repo/index.yaml) >> 20)) MiB" lock -r list.yml

awk 'BEGIN {
  print "apiVersion: v1\nitems:"
  for (n = 0; n < 50000; n++) {
    printf "- apiVersion: v1\n  kind: Pod\n  spec:\n    containers:\n    - image: example.com/app%d:1\n      env:\n", n % 1000
    for (v = 0; v < 140; v++) printf "      - name: V%d\n        value: v\n", v
  }
  print "kind: List"
}' >pods.yaml
within "a List of pods, $(($(stat -c %s pods.yaml) >> 20)) MiB" scan pods.yaml
# dense COUNT: one document with as many values as fit in a line each.
dense() { { printf 'kind: Pod\nimage: example.com/app:1\nvalues:\n'; awk -v count="$1" 'BEGIN { while (count--) print "- {a: b}" }'; } >dense.yaml; }
dense 1000000
within "dense YAML, 9 MiB" scan dense.yaml
dense 29000000
past "dense YAML, 249 MiB" scan dense.yaml
