#!/usr/bin/env bash
# Random repositories with renames, force pushes, submodules and LFS cross the gap several times. After each
# round, git must get the same refs and the same files from the mirror as from upstream.
#
#   STOWAGE_GIT_SEEDS=0..100 scripts/interop git-seeded     other seeds; the last is left out
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/random.bash
source "$REPO/scripts/interop.d/random.bash"

ROUNDS=4
export GIT_CONFIG_NOSYSTEM=1 GIT_TERMINAL_PROMPT=0
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.org,DATE=2020-01-01T00:00:00Z}
quietly git lfs install --skip-repo
git config --global advice.detachedHead false

mkdir upstream
port=$(free_port)
HOST=http://127.0.0.1:$port
background host python3 "$REPO/scripts/interop.d/git-seeded-host.py" "$port" upstream
eventually listening "$port"

app() { git -C "$TOP/app" "$@"; }
# names heads|tags: the short names of the application's branches or tags.
names() { app for-each-ref --format '%(refname:lstrip=2)' "refs/$1"; }
pick_branch() { local all && mapfile -t all < <(names heads) && pick "${all[@]}"; }

# write_files REPOSITORY: changes a plain file and an LFS file, and commits all that is staged.
write_files() {
  mkdir -p "$TOP/$1/data"
  roll 3 && echo "$STATE" >"$TOP/$1/text$REPLY"
  roll 2 && seq "$STATE" $((STATE + 2000)) >"$TOP/$1/data/$REPLY.bin"
  git -C "$TOP/$1" add -- 'text*' data
  git -C "$TOP/$1" commit -qm "$STATE"
}

# link REPOSITORY SUBMODULE: stages the submodule's latest commit.
link() {
  mkdir -p "$TOP/$1/$2"
  git -C "$TOP/$1" update-index --add --cacheinfo "160000,$(git -C "$TOP/$2" rev-parse HEAD),$2"
}

# create REPOSITORY [SUBMODULE]
create() {
  git init -q -b main "$TOP/$1"
  mkdir "$TOP/$1/data"
  pick .gitattributes data/.gitattributes
  echo '*.bin filter=lfs diff=lfs merge=lfs -text' >"$TOP/$1/$REPLY"
  if (($# > 1)); then
    pick "../$2" "../$2.git" "$HOST/$NAME/$2.git"
    printf '[submodule "%s"]\n\tpath = %s\n\turl = %s\n' "$2" "$2" "$REPLY" >"$TOP/$1/.gitmodules"
  fi
  git -C "$TOP/$1" add -A
  (($# == 1)) || link "$1" "$2"
  write_files "$1"
}

# on_some_branch COMMAND...: runs it with a random branch checked out, and leaves the default branch as it was.
on_some_branch() {
  local default
  default=$(app branch --show-current)
  pick_branch && app switch -q "$REPLY"
  "$@"
  app switch -q "$default"
}

force_push() { app reset -q --hard "$(app rev-list --max-parents=0 HEAD)" && write_files app; }
rename_file() { roll 1000 && app mv "$(app ls-files 'data/*.bin' | sed -n 1p)" "data/moved$STATE.bin" && write_files app; }
move_submodules() { write_files deep && link lib deep && write_files lib && link app lib && write_files app; }
move_tag() { roll 3 && app tag -f -a -m "$STATE" "v1.$REPLY" >/dev/null; }
add_branch() { roll 1000 && app branch "topic$STATE"; }
change_default() { pick_branch && app switch -q "$REPLY"; }

# Moves a branch into a folder of its name, or out of it.
rename_branch() {
  pick_branch
  if [[ $REPLY == */* ]]; then app branch -m "$REPLY" "${REPLY%/*}"; else app branch -m "$REPLY" "$REPLY/1.x"; fi
}

# The name `edge` goes from a tag to a branch, or back.
swap_edge() {
  local branch
  branch=$(names heads | grep '^edge' || true)
  if [[ -z $branch ]]; then
    app branch edge refs/tags/edge && app tag -d edge >/dev/null
  elif [[ $branch != "$(app branch --show-current)" ]]; then
    app tag edge "refs/heads/$branch" && app branch -qD "$branch"
  fi
}

change_upstream() {
  for _ in 1 2 3 4; do
    pick force_push rename_file move_submodules move_tag add_branch rename_branch rename_branch change_default swap_edge
    echo "seed $seed, round $round: $REPLY" >>"$WORK/changes.log"
    case $REPLY in
      rename_branch | change_default | swap_edge) "$REPLY" ;;
      *) on_some_branch "$REPLY" ;;
    esac
  done
}

# describe_clone GIT-ARGUMENT...: clones, and prints the branch, the commit and the checksum of each file.
describe_clone() {
  rm -rf clone
  quietly git "$@" clone
  git -C clone branch --show-current
  git -C clone rev-parse HEAD
  [[ -n $(find clone/lib/deep/data -name '*.bin' -size +2k) ]] || fail "no LFS content in the inner submodule: $*"
  find clone -name .git -prune -o -type f -exec sha256sum {} + | sort -k 2
}

# same_clone FLAG...: the mirror's clone is made while upstream refuses every request.
same_clone() {
  describe_clone clone --recurse-submodules "$@" "$HOST/$NAME/app" >expected
  touch "$WORK/upstream/closed"
  describe_clone -c "include.path=$PWD/node/etc/stowage/gitconfig" clone --recurse-submodules "$@" "$MIRROR" >actual
  rm "$WORK/upstream/closed"
  diff expected actual || fail "seed $seed, round $round: the clones differ: $*"
}

cross_the_gap() {
  local since=()
  quietly stowage download --update git
  if [[ -d far ]]; then
    stowage list --inventory --store far >far.json
    since=(--since far.json)
  fi
  quietly stowage export --listed -o "$round.tar" "${since[@]}"
  quietly stowage import "$round.tar" --store far
  if one_in 3; then quietly stowage gc --unlisted --yes; fi
  if one_in 3; then quietly stowage gc --unlisted --imported --yes --store far; fi
  quietly stowage preflight --imported --store far
}

compare() {
  local missing
  start_serve serve --store far
  MIRROR=$SERVE_URL/git/127.0.0.1_$port/$NAME/app
  quietly stowage preflight --store far --registry "$SERVE_URL"
  quietly stowage node-config --for git --store far --url "$SERVE_URL" --root node
  missing=$(comm -23 <(git ls-remote --symref "$HOST/$NAME/app" | sort) <(git ls-remote --symref "$MIRROR" | sort))
  [[ -z $missing ]] || fail "seed $seed, round $round: the mirror lacks $missing"
  same_clone
  mapfile -t refs < <(names heads && names tags)
  pick "${refs[@]}"
  same_clone --branch "$REPLY"
  kill "$PID"
}

read_seeds "${STOWAGE_GIT_SEEDS:-0..2}"
for seed in "${SEEDS[@]}"; do
  start_from "$seed"
  NAME=seed$seed
  TOP=$WORK/upstream/$NAME
  mkdir -p "$WORK/$NAME/requirements"
  cd "$WORK/$NAME"
  create deep
  create lib deep
  create app lib
  app branch release
  app tag edge
  app tag -a -m first v1.0
  echo "components: {app: {git: [{url: '$HOST/$NAME/app', refs: ['refs/heads/*', 'refs/tags/*']}]}}" >requirements/git.yml
  for round in $(seq "$ROUNDS"); do
    change_upstream
    cross_the_gap
    compare
  done
  quietly stowage verify --store far
  cd "$WORK"
  rm -rf "${WORK:?}/$NAME" "$TOP"
done
pass "${#SEEDS[@]} seeds of $ROUNDS rounds give the same refs and files from the mirror as from upstream"
