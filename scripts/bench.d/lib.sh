# shellcheck shell=bash
# shellcheck disable=SC2034 # The variables set here are for the scripts that source this file.
# What the benchmarks share, beside all that the interop scripts do.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../interop.d/lib.sh"
RUNS=${RUNS:?run this through scripts/bench}

# start_stand_in ARGUMENT...: sets $NEAR and, for `mirror`, $FAR.
start_stand_in() {
  rm -f "$WORK/stand_in.log"
  background stand_in "${STAND_IN:?}" "$@"
  eventually test -s "$WORK/stand_in.log"
  read -r NEAR FAR <"$WORK/stand_in.log"
}

median() { sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }
ratio() { awk -v a="$1" -v b="$2" 'BEGIN { printf "%.2f", a / b }'; }
row() { printf '   %-52s %s\n' "$1" "${*:2}"; }

# time_once RECORD RESET COMMAND...: runs RESET, then COMMAND, and adds its seconds and MB to RECORD.
time_once() {
  local record=$1 start
  eval "$2"
  sync
  start=$EPOCHREALTIME
  quietly /usr/bin/time -f %M -o "$WORK/peak" "${@:3}"
  awk -v a="$start" -v b="$EPOCHREALTIME" '{ printf "%.3f %d\n", b - a, $1 * 1024 / 1e6 }' "$WORK/peak" >>"$record"
}

# medians RECORD: sets $TOOK (seconds) and $PEAK (MB), and empties the record.
medians() {
  TOOK=$(cut -d ' ' -f 1 "$1" | median)
  PEAK=$(cut -d ' ' -f 2 "$1" | median)
  rm "$1"
}

# time_beside RESET COMMAND...: times it once with $BESIDE in the place of $STOWAGE, if there is one.
time_beside() {
  [[ -n ${BESIDE:-} ]] || return 0
  local arguments=("${@/#"$STOWAGE"/"$BESIDE"}")
  with_other_build time_once "$WORK/record-beside" "${arguments[@]}"
}

# with_other_build COMMAND...: runs it with $BESIDE as $STOWAGE. That build has stores of its own,
# since it may not read the other's format.
with_other_build() {
  swap_stores
  STOWAGE=$BESIDE "$@"
  swap_stores
}

swap_stores() {
  local name
  for name in store far; do
    [[ ! -e $name ]] || mv "$name" "$name.swapping"
    [[ ! -e $name.beside ]] || mv "$name.beside" "$name"
    [[ ! -e $name.swapping ]] || mv "$name.swapping" "$name.beside"
  done
}

# row_beside: how $TOOK and $PEAK compare with what time_beside has measured.
row_beside() {
  [[ -e $WORK/record-beside ]] || return 0
  local took=$TOOK peak=$PEAK TOOK PEAK
  medians "$WORK/record-beside"
  row "  times the other build" "$(ratio "$took" "$TOOK"), $(ratio "$peak" "$PEAK")"
}

# measure NAME RESET COMMAND...: times it $RUNS times, and sets $TOOK and $PEAK.
measure() {
  local run
  for ((run = 0; run < RUNS; run++)); do
    [[ $3 != "$STOWAGE" ]] || time_beside "${@:2}"
    time_once "$WORK/record" "${@:2}"
  done
  medians "$WORK/record"
  row "$1" "$TOOK s, $PEAK MB"
  row_beside
}

# discard PATH: moves it aside until the end. After many files are deleted, ext4 is slow to make
# new ones, which would be timed as the next command's.
discard() { [[ ! -e $1 ]] || mv "$1" "$(mktemp -d -p "$WORK")"; }

# fresh_serve: a server with nothing in memory yet, in place of the last one. Exports $SERVE_URL.
fresh_serve() {
  [[ -z ${SERVING:-} ]] || { kill "$SERVING" && wait "$SERVING"; }
  start_serve serve
  SERVING=$PID
  export SERVE_URL
}

# peak_of PID: the most memory that it has had, in MB.
peak_of() { awk '/^VmHWM/ { printf "%d", $2 * 1024 / 1e6 }' "/proc/$1/status"; }

# list_mirror HOST: writes the list of the 12 images, and sets $IMAGES.
list_mirror() {
  IMAGES=("$1"/bench/app{0..11}:1)
  rm -rf requirements
  mkdir requirements
  printf '%s\n' "${IMAGES[@]}" >requirements/bench.txt
}

# step NAME RESET COMMAND...: times it in the folders 1000 and 10000 by turns, so that a machine
# whose speed drifts does so for both, and shows the larger's figures and their growth.
step() {
  local run count took peak
  for ((run = 0; run < RUNS; run++)); do
    cd "$WORK/10000" && time_beside "${@:2}"
    for count in 1000 10000; do
      cd "$WORK/$count" && time_once "$WORK/record-$count" "${@:2}"
    done
  done
  medians "$WORK/record-1000"
  took=$TOOK peak=$PEAK
  medians "$WORK/record-10000"
  row "$1" "$TOOK s, $PEAK MB; growth $(ratio "$TOOK" "$took"), $(ratio "$PEAK" "$peak")"
  row_beside
}

# load NAME CONNECTIONS URL: sets $RATE to the median of requests a second, over $SPAN seconds (3).
load() {
  local run
  RATE=$(for ((run = 0; run < RUNS; run++)); do
    wrk -t 1 -c "$2" -d "${SPAN:-3}s" --timeout 90s -H 'Accept: application/vnd.oci.image.index.v1+json' "$3" >wrk.out
    ! grep -E 'Non-2xx|Socket errors' wrk.out >&2 || fail "requests failed at $3"
    awk '/^Requests\/sec/ { printf "%d\n", $2 }' wrk.out
    : >serve.log
  done | median)
  row "$1" "$RATE/s"
}
