#!/usr/bin/env bash
# Each command that writes meets a disk that is really full, out of bytes or out of inodes.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream
for name in old new; do make_image "$REGISTRY/$name:v1" oci; done
mkdir files small
start_files files files
head -c 3000000 /dev/urandom >files/tool.bin
echo "$REGISTRY/old:v1" >old.txt
printf '%s\n' "$REGISTRY/new:v1" "$FILES/tool.bin" >new.txt
quietly stowage download -r new.txt --store whole --lock new.lock
quietly stowage export --store whole -o new.tar

mount -t tmpfs -o size=32m,nr_inodes=1000 small small
# leave KILOBYTES INODES: shrinks the disk until only that much is free.
leave() {
  local used inodes
  read -r used inodes < <(df -k --output=used,iused small | tail -n 1)
  mount -o "remount,size=$((used + $1))k,nr_inodes=$((inodes + $2))" small
}

for command in "download -r new.txt --lock new.lock" "import new.tar" "import whole"; do
  read -ra words <<<"$command --store small/store"
  for room in "0 900" "8 900" "1500 900" "4000 900" "30000 0" "30000 3"; do
    rm -rf small/store
    quietly stowage download -r old.txt --store small/store
    before=$(stowage list --store small/store --json | jq -c '.artifacts[]')
    leave "${room% *}" "${room#* }"
    refused space stowage "${words[@]}"
    leave 30000 900
    quietly stowage verify --store small/store
    stowage list --store small/store --json | jq -c '.artifacts[]' | finds -xF "$before" || fail "$command lost an image"
    quietly stowage "${words[@]}"
    quietly stowage preflight -r old.txt -r new.txt --store small/store
  done
done
pass "download and import say that space is lacking, lose nothing, and complete once there is room"

leave 1500 900
refused space stowage export --store whole -o small/b.tar --split 1MB
same "what the export left" "$(ls -A small)" store
quietly stowage remove --store small/store "$FILES/tool.bin"
leave 0 0
quietly stowage gc --store small/store --drop-rollback
(($(df -k --output=avail small | tail -n 1) > 2900)) || fail "gc freed nothing"
pass "export leaves no part behind, and gc frees space on a disk that has none"

leave 30000 900
for name in $(seq 200); do
  echo "$name" >"files/$name.txt"
  echo "$FILES/$name.txt"
done >many.txt
quietly stowage download -r many.txt --store small/store
quietly stowage lock -r old.txt --lock old.lock
held() { stowage list --store small/store --json | jq '.artifacts | length'; }
leave 0 0
quietly stowage remove --store small/store "$FILES/1*"
same "what remove leaves" "$(held)" 91
leave 0 0
quietly stowage gc --unlisted --yes -r old.txt --lock old.lock --store small/store
same "what gc --unlisted leaves" "$(held)" 1
quietly stowage verify --store small/store
quietly stowage history --check --store small/store
pass "remove and gc --unlisted write the index and the history on a disk that has no room"

mkdir unsized
mount -t tmpfs -o size=0 unsized unsized
quietly stowage download -r old.txt --store unsized/store
start_serve serve --store unsized/store --allow-push
quietly crane copy "$REGISTRY/new:v1" "$SERVE/own:v1"
pass "a disk that states no size takes a download and a push"
