#!/usr/bin/env bash
# A Git history of $GIT_MIB MiB (500): its download, and twelve clones at once beside git http-backend.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

RUNS=1 BESIDE=''
MIB=${GIT_MIB:-500}
CLIENTS=12
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1

# history: for each MiB, one commit that replaces a file with random bytes, and ten that edit small files.
history() {
  local mib edit header='commit refs/heads/main\ncommitter bench <bench@example.org> %d +0000\ndata 0\n'
  for ((mib = 0; mib < MIB; mib++)); do
    # shellcheck disable=SC2059 # The header is a part of the format.
    printf "${header}M 644 inline data/%d\ndata 1048576\n" $((mib * 11)) $((mib % 4))
    head -c 1048576 /dev/urandom
    for ((edit = mib * 10; edit < mib * 10 + 10; edit++)); do
      # shellcheck disable=SC2059
      printf "${header}M 644 inline d%d/f%d\ndata 9\n%08d\n" $((edit + mib + 1)) $((edit % 30)) $((edit % 900)) "$edit"
    done
  done
}

mkdir repos
git init -q --bare -b main repos/big
history | git -C repos/big -c pack.compression=0 fast-import --quiet
# Random bytes have no deltas, so Git is spared the search for them.
git -C repos/big config core.bigFileThreshold 512k
git -C repos/big repack -qadb
tip=$(git -C repos/big rev-parse main)
start_git backend repos "$CLIENTS"

echo "components: {c: {git: ['$GIT/big']}}" >list.yml
measure "download of $MIB MiB" : "$STOWAGE" download -r list.yml --arch amd64

# clone_all URL: sets $TOOK to the seconds until all the clients have their clones.
clone_all() {
  local client clients=() start
  sync
  start=$EPOCHREALTIME
  for ((client = 0; client < CLIENTS; client++)); do
    git -c core.fsync=none clone -q --bare "$1" "clones/$client" &
    clients+=($!)
  done
  for client in "${clients[@]}"; do
    wait "$client" || fail "a clone of $1"
  done
  TOOK=$(awk -v a="$start" -v b="$EPOCHREALTIME" 'BEGIN { printf "%.2f", b - a }')
  for ((client = 0; client < CLIENTS; client++)); do
    same "the tip of clone $client" "$(git -C "clones/$client" rev-parse main)" "$tip"
  done
  rm -rf clones
}

clone_all "$GIT/big"
theirs=$TOOK
row "$CLIENTS clones at once: git http-backend" "$theirs s"

fresh_serve
host=${GIT#http://}
clone_all "$SERVE_URL/git/${host/:/_}/big"
row "$CLIENTS clones at once: stowage" "$TOOK s, $(peak_of "$SERVING") MB"
row "  times git http-backend" "$(ratio "$TOOK" "$theirs")"
