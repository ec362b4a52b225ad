#!/usr/bin/env bash
# A repository from git's own server crosses the gap, and git, libgit2 and go-git clone it.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

source=upstream/team/addons
mkdir -p "$source" requirements
head -c 1M /dev/urandom >"$source/large"
for n in $(seq 40); do
  seq "$((n * 200))" >"$source/numbers"
  commit "$source"
done
git -C "$source" -c user.name=test -c user.email=test@example.org tag -a -m first v1.0.0 main~30
git -C "$source" gc -q
loose=$(git -C "$source" rev-parse main~10)
start_git upstream upstream
echo "components: {addons: {git: [{url: '$GIT/team/addons', refs: [HEAD, '>=1', $loose]}]}}" >requirements/git.yml
quietly stowage download
quietly stowage preflight --upstream
quietly stowage export -o all.tar
quietly stowage import all.tar --store far
start_serve serve --store far
mirror=$SERVE_URL/git/$(tr : _ <<<"${GIT#*://}")/team/addons
tip() { git -C "$1" rev-parse "${2:-HEAD}"; }

quietly git clone "$mirror" full
quietly git -C full fsck --strict
same "the clone" "$(tip full) $(tip full v1.0.0)" "$(tip "$source") $(tip "$source" v1.0.0)"
quietly git clone --depth 1 "$mirror.git" shallow
same "the shallow clone's commits" "$(git -C shallow rev-list --count HEAD)" 1
quietly git clone --depth 1 --branch v1.0.0 "$mirror" tagged
quietly git -C tagged fetch --depth 1 origin "$loose"
refused 403 git -C full push origin HEAD:refs/heads/new
pass "git clones whole and shallow, fetches a commit, and cannot push"

/usr/bin/python3 -c 'import pygit2, sys; pygit2.clone_repository(sys.argv[1], "libgit2")' "$mirror"
same "libgit2's clone" "$(tip libgit2)" "$(tip "$source")"
pass "libgit2 clones"

cat >clone.go <<'GO'
package main

import (
	"log"
	"os"
	"strconv"

	git "github.com/go-git/go-git"
	"github.com/go-git/go-git/plumbing"
)

func main() {
	depth, _ := strconv.Atoi(os.Args[3])
	options := git.CloneOptions{URL: os.Args[1], Depth: depth, SingleBranch: depth > 0, ReferenceName: plumbing.ReferenceName(os.Args[4])}
	if _, err := git.PlainClone(os.Args[2], false, &options); err != nil {
		log.Fatal(err)
	}
}
GO
quietly env GO111MODULE=off GOPATH=/usr/share/gocode GOFLAGS= CGO_ENABLED=0 /usr/bin/go build -o go-clone clone.go
./go-clone "$mirror" go-full 0 HEAD
./go-clone "$mirror" go-branch 1 refs/heads/main
./go-clone "$mirror" go-tag 1 refs/tags/v1.0.0
same "go-git's clones" "$(tip go-full) $(tip go-branch) $(tip go-tag)" "$(tip "$source") $(tip "$source") $(tip "$source" main~30)"
pass "go-git clones whole, and a branch and a tag at depth 1"

echo more >>"$source/numbers"
commit "$source"
quietly stowage download --update git
stowage list --inventory --store far >far.json
quietly stowage export -o new.tar --since far.json
(($(stat -c %s new.tar) < 100000)) || fail "the update has $(stat -c %s new.tar) bytes"
quietly stowage import new.tar --store far
eventually stowage preflight --registry "$SERVE_URL"
for clone in full shallow; do
  quietly git -C "$clone" pull --ff-only
  same "the $clone clone after a pull" "$(tip "$clone")" "$(tip "$source")"
done
quietly git -C shallow fetch --deepen 3
same "the commits after --deepen" "$(git -C shallow rev-list --count HEAD)" 5
quietly git -C shallow fetch --depth 1 origin "$loose"
quietly git -C shallow fetch --unshallow --tags
same "whether it is shallow" "$(git -C shallow rev-parse --is-shallow-repository)" false
quietly git -C shallow fsck --strict
same "the deepened clone's commits" "$(git -C shallow rev-list --count HEAD)" 41
pass "an update has only the new objects, and git fetches it"

echo "components: {addons: {git: [{url: '$GIT/team/addons', refs: ['v1.*']}]}}" >requirements/git.yml
quietly stowage download --store tags
start_serve tags --store tags
mirror=$SERVE_URL/git/${mirror#*/git/}
quietly git clone "$mirror" git-tags
./go-clone "$mirror" go-tags 0 HEAD
/usr/bin/python3 -c 'import pygit2, sys; pygit2.clone_repository(sys.argv[1], "libgit2-tags")' "$mirror"
for clone in git-tags go-tags libgit2-tags; do
  same "the clone $clone" "$(tip "$clone")" "$(tip "$source" 'v1.0.0^{}')"
done
pass "git, go-git and libgit2 clone a mirror that has only tags"
