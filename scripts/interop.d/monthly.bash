# shellcheck shell=bash
# Runs the commands of docs/monthly-update.md as they stand there.

# blocks LANGUAGE HEADING: the lines of the guide's code blocks in one section.
blocks() {
  awk -v fence="\`\`\`$1" -v heading="## $2" '
    /^## / { inside = ($0 == heading) }
    /^```$/ { on = 0 }
    on { print }
    inside && $0 == fence { on = 1 }' "$REPO/docs/monthly-update.md" | grep . || fail "the guide has no $1 under '$2'"
}

# follow FOLDER HEADING MONTH [SITE]: runs one side's commands, and answers each question with yes.
follow() {
  local commands command
  commands=$(blocks sh "$2" | sed "s/december/$3/g; s/north/${4:-north}/g")
  : >"$1.out"
  while read -r command; do
    (cd "$1" && eval "$command" <<<y) >>"$1.out" 2>&1 || fail "$command: $(<"$1.out")"
  done <<<"$commands"
}
