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

# measure NAME RESET COMMAND...: runs RESET and times COMMAND, $RUNS times. Sets $TOOK (seconds)
# and $PEAK (MB) to the medians.
measure() {
  local name=$1 reset=$2 run start
  shift 2
  rm -f "$WORK/took" "$WORK/peak"
  for ((run = 0; run < RUNS; run++)); do
    eval "$reset"
    sync
    start=$EPOCHREALTIME
    quietly /usr/bin/time -f %M -a -o "$WORK/peak" "$@"
    awk -v a="$start" -v b="$EPOCHREALTIME" 'BEGIN { printf "%.3f\n", b - a }' >>"$WORK/took"
  done
  TOOK=$(median <"$WORK/took")
  PEAK=$(($(median <"$WORK/peak") * 1024 / 1000000))
  row "$name" "$TOOK s, $PEAK MB"
}

# discard PATH: moves it aside until the end. After many files are deleted, ext4 is slow to make
# new ones, which would be timed as the next command's.
discard() { [[ ! -e $1 ]] || mv "$1" "$(mktemp -d -p "$WORK")"; }

# fresh_serve: a server with nothing in memory yet, in place of the last one. Exports $SERVE_URL.
fresh_serve() {
  [[ -z ${SERVING:-} ]] || { kill "$SERVING" && wait "$SERVING"; }
  rm -f "$WORK/serve.log"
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

declare -A first=()

# step NAME RESET COMMAND...: measures at the size $count, and the second time shows the growth.
step() {
  measure "${count:?}: $1" "${@:2}"
  if [[ -z ${first[$1]:-} ]]; then
    first[$1]="$TOOK $PEAK"
  else
    row "    growth in time, in memory" "$(ratio "$TOOK" "${first[$1]% *}"), $(ratio "$PEAK" "${first[$1]#* }")"
  fi
}
