# shellcheck shell=bash
# Seeded random choices, which are the same in every release of Bash.
# Each function returns its result in $REPLY, since a subshell would lose the state.

# read_seeds FIRST..END: sets the list $SEEDS. END is left out.
read_seeds() {
  [[ $1 =~ ^([0-9]+)\.\.([0-9]+)$ ]] || fail "the seeds must be like 0..100, and not $1"
  # shellcheck disable=SC2034 # It is for the script that sources this file.
  mapfile -t SEEDS < <(seq "${BASH_REMATCH[1]}" $((BASH_REMATCH[2] - 1)))
}

start_from() { STATE=$(($1 * 2654435761 % 2147483648)); }

# roll N: a number below N.
roll() {
  STATE=$(((STATE * 1103515245 + 12345) % 2147483648))
  REPLY=$((STATE / 65536 % $1))
}

one_in() { roll "$1" && ((REPLY == 0)); }
pick() { roll $# && shift "$REPLY" && REPLY=$1; }
