#!/usr/bin/env bash
# 12 images for two architectures, 740 MB, from a near and a far registry.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_stand_in mirror
fresh='rm -rf store peer requirements/stowage.lock'

list_mirror "$NEAR"
measure "near: one crane pull" "$fresh" crane pull --format=oci "${IMAGES[@]}" peer
crane=$TOOK
# shellcheck disable=SC2016 # The inner shell expands these.
measure "near: skopeo copy, one after another" "$fresh" bash -ec \
  'for image; do skopeo copy --all --src-tls-verify=false "docker://$image" "oci:peer:${image##*/}"; done' - "${IMAGES[@]}"
measure "near: stowage download" "$fresh" "$STOWAGE" download
ours=$TOOK
measure "floor: hashing it on all cores" : "$STOWAGE" verify
hashing=$TOOK
measure "floor: writing it with a sync" 'rm -f copy' bash -ec 'cat store/blobs/sha256/* >copy; sync copy'
floor=$(printf '%s\n' "$hashing" "$TOOK" | sort -g | tail -n 1)
row "near: times as fast as crane" "$(ratio "$crane" "$ours")"
row "near: times the higher floor" "$(ratio "$ours" "$floor")"

# With no source left, a request could only fail. An earlier build may not read this one's lock.
BESIDE='' measure "again, nothing changed" : "$STOWAGE" download --retries 0 --mirrors-only --mirror '*=127.0.0.1:1'

list_mirror "$FAR"
printf '%s\n' "${IMAGES[@]}" >images
measure "far: 8 cranes at once" "$fresh" xargs -a images -P 8 -I{} crane pull --format=oci {} peer/{}
crane=$TOOK
measure "far: stowage download" "$fresh" "$STOWAGE" download
row "far: times as fast as 8 cranes" "$(ratio "$crane" "$TOOK")"
