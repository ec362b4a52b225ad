#!/usr/bin/env bash
# One blob of 2 GB: downloaded, served, exported and imported.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_stand_in large 2000
echo "$NEAR/large/app:1" >list.txt
measure "download" 'rm -rf store' "$STOWAGE" download -r list.txt --arch arm64
kill "$PID"

start_serve serve
blob=$(crane manifest "$SERVE/large/app:1" | jq -r '.layers[0].digest')
same "the served blob" "$(curl -fsS "$SERVE_URL/v2/large/app/blobs/$blob" | openssl sha256 -r)" "${blob#sha256:} *stdin"
row "serve" "$(peak_of "$PID") MB"

# shellcheck disable=SC2016 # The inner shell expands it.
measure "cp and sha256sum" 'rm -f copy' bash -ec 'cp "$1" copy; sha256sum copy' - "store/blobs/${blob/://}"
measure "export" 'rm -f copy bundle.tar' "$STOWAGE" export -o bundle.tar
measure "import" 'rm -rf far' "$STOWAGE" import --store far bundle.tar
