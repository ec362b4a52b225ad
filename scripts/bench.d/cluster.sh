#!/usr/bin/env bash
# `cluster sync` against a real kube-apiserver with 20,000 pods on 200 nodes. It must stay under 150 MB.
[[ ${1:-} == inside ]] || exec unshare --net bash "$0" inside
ip link set lo up
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/api-server.bash
source "$REPO/scripts/interop.d/api-server.bash"

start_etcd
python3 "$REPO/scripts/interop.d/cluster-objects.py" "$ETCD" 200 20000
# Its cache of all the pods would take most of a small machine's memory.
start_api_server --watch-cache=false
use_sync_role
make_small_store

measure "cluster sync, 20,000 pods" : "$STOWAGE" cluster sync
# A thousand images of applications, a sidecar, and the pause image.
same "the images in the note" "$(stowage cluster list --json | jq '.clusters[0].images')" 1002
((PEAK < 150)) || fail "cluster sync took $PEAK MB"
