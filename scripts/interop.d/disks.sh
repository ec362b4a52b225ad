#!/usr/bin/env bash
# Real file systems: one that states no size, and one that is full.
[[ ${1:-} == inside ]] || exec unshare --mount bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

mkdir unsized full upstream requirements
mount -t tmpfs -o size=0 tmpfs unsized
mount -t tmpfs -o size=16m tmpfs full
start_files files upstream
for name in $(seq 200); do
  head -c 8000 /dev/urandom >"upstream/$name.bin"
  echo "$FILES/$name.bin"
done >requirements/files.txt

quietly stowage download --store unsized/store
start_serve serve --store unsized/store --allow-push
quietly crane append --oci-empty-base -f <(tar -c upstream) -t "$SERVE/own:1"
pass "a disk that states no size takes a download and a push"

fill() { refused "No space left" dd if=/dev/zero of=full/fill oflag=append conv=notrunc bs=4k; }
held() { stowage list --store full/store --json | jq '.artifacts | length'; }
quietly stowage export --store unsized/store -o bundle.tar '*.bin'
quietly stowage import bundle.tar --store full/store
fill
quietly stowage remove '*/1*.bin' --store full/store
same "what remove leaves" "$(held)" 89
fill
quietly stowage gc --store full/store
fill
head -n 3 requirements/files.txt | tail -n 2 >less.txt
quietly stowage gc --unlisted --yes -r less.txt --store full/store
same "what gc --unlisted leaves" "$(held)" 2
quietly stowage verify --store full/store
quietly stowage history --check --store full/store
pass "remove and gc free a full disk"
