#!/usr/bin/env bash
# `find` over 1,000 images with 300 packages each. It must answer within a second, in under 200 MB.
# FIND_SECONDS sets another bound on the time, for a debug build.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

# In syft's place stands a script that gives each image 150 deb packages and 150 Go modules, with versions of its own.
jq -nc '{
  descriptor: {name: "syft", version: "1.44.0"},
  distro: {id: "debian", versionID: "12"},
  artifacts: [range(150) | {
    name: "libpart\(.)", version: "1.\(.).SERIAL-1+deb12u1",
    purl: "pkg:deb/debian/libpart\(.)@1.\(.).SERIAL-1%2Bdeb12u1?arch=amd64&distro=debian-12&upstream=source\(.)",
    licenses: [{value: "GPL-2.0-or-later"}, {value: "BSD-3-Clause"}, {value: "MIT"}],
    locations: [{path: "/var/lib/dpkg/status"}]
  }, {
    name: "github.com/example/module\(.)", version: "v1.\(.).SERIAL",
    purl: "pkg:golang/github.com/example/module\(.)@v1.\(.).SERIAL",
    licenses: [], locations: [{path: "/usr/local/bin/app"}]
  }]}' >syft.json
mkdir bin requirements
cat >bin/syft <<SCRIPT
#!/bin/sh
[ "\$1" = scan ] || exec echo '{"application": "syft", "version": "1.44.0"}'
echo >>"$WORK/scans"
exec sed "s/SERIAL/\$\$/g" "$WORK/syft.json"
SCRIPT
chmod +x bin/syft
export PATH=$WORK/bin:$PATH

start_stand_in many 1001
seq -f "$NEAR/many/app%g:1" 1000 >requirements/many.txt
quietly stowage download --sbom --arch amd64
same "the runs of syft" "$(wc -l <scans)" 1000
measure "download --sbom again" : "$STOWAGE" download --sbom --arch amd64
same "the runs of syft after more downloads" "$(wc -l <scans)" 1000

# bounded NAME MATCHES ARGUMENT...: times a search, which must look into all images and match this many packages.
bounded() {
  same "$1" "$(stowage find --json "${@:3}" | jq -c '[.looked_into, ([.matches[].packages[]] | length)]')" "[1000,$2]"
  measure "$1" : "$STOWAGE" find "${@:3}"
  ((PEAK < 200)) || fail "$1 took $PEAK MB"
  awk -v took="$TOOK" -v most="${FIND_SECONDS:-1}" 'BEGIN { exit took > most }' || fail "$1 took $TOOK s"
}
bounded "find, a package that no image has" 0 log4j
bounded "find, a package that every image has" 1000 source7 --version '<2'
bounded "find, a Go module by its path" 1000 example/module7
