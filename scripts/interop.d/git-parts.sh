#!/usr/bin/env bash
# Real git and git-lfs get a checkout's submodules and LFS objects from a server with TLS and rights, whatever
# form their URLs have. A second stowage then takes that server as its upstream.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
export GIT_CONFIG_NOSYSTEM=1 GIT_TERMINAL_PROMPT=0 GIT_SSH_COMMAND=false
# This variable would override the CA that node-config names.
unset GIT_SSL_CAINFO
quietly git lfs install --skip-repo

# with_data FOLDER: a repository with two LFS objects, whose attributes lie in a folder.
with_data() {
  mkdir -p "$1/data"
  git init -q -b main "$1"
  head -c 300K /dev/urandom >"$1/data/large.bin"
  head -c 100 /dev/urandom >"$1/data/with space.dat"
  (cd "$1/data" && quietly git lfs track '*.bin' 'with space.dat')
}

# link PARENT PATH URL: makes the repository at PARENT/PATH a submodule.
link() {
  commit "$1/$2" 2>/dev/null
  git config -f "$1/.gitmodules" "submodule.$2.path" "$2"
  git config -f "$1/.gitmodules" "submodule.$2.url" "$3"
}

for folder in top top/relative top/https top/scp top/scp/nested top/ssh; do with_data "$folder"; done
git config -f top/https/.lfsconfig lfs.url https://large.example/objects-of/web
link top/scp nested ../nested.git
link top relative ../relative
link top https https://other.example/web.git
link top scp git@git.example:libs/scp.git
link top ssh ssh://git@git.example:2222/libs/ssh
commit top 2>/dev/null

mkdir requirements
echo "components: {apps: {git: [{path: ../top, url: 'https://git.example/team/top'}]}}" >requirements/git.yml
quietly stowage download
quietly stowage export --listed -o all.tar
quietly stowage import all.tar --store far
quietly stowage preflight --imported --store far
for user in node guest; do htpasswd -Bbn "$user" secret; done >users
echo "users: {node: {read: ['*']}, guest: {read: ['git/git.example/team/relative']}}" >access.yml
start_serve serve --store far --tls auto --state state --htpasswd users --access access.yml
quietly stowage node-config --for git --store far --url "$SERVE_URL" --state state --username node --password-stdin \
  --root root <<<secret
sed "s|= /etc/|= $WORK/root/etc/|" root/etc/stowage/gitconfig >gitconfig
ca=$(git config -f gitconfig --get-urlmatch http.sslCAInfo "$SERVE_URL/")
git config --global include.path "$WORK/gitconfig"

quietly git clone --recurse-submodules "$SERVE_URL/git/git.example/team/top" full
quietly diff -r -x .git top full
quietly git clone --recurse-submodules --depth 1 --shallow-submodules "$SERVE_URL/git/git.example/team/top.git" shallow
quietly diff -r -x .git top shallow
pass "whole and shallow clones have every submodule and LFS object"

oid=$(sha256sum top/data/large.bin | cut -c 1-64)
refused "Authorization error" git -C full -c lfs.locksverify=false lfs push --object-id origin "$oid"
status() { curl -s -o /dev/null -w '%{http_code}' --cacert "$ca" -u "$1:secret" "$SERVE_URL/git/git.example/team/$2.git/info/lfs/objects/$oid"; }
same "who gets the object" "$(status node top) $(status guest top) $(status guest relative)" "200 404 404"
pass "LFS objects cannot be pushed, and only a reader of their repository gets them"

start_serve open --store far
mkdir second
echo "components: {apps: {git: ['https://git.example/team/top']}}" >second/git.yml
quietly stowage download -r second --store second/store --mirrors-only --mirror "*=$SERVE_URL/git"
start_serve second --store second/store
quietly stowage preflight -r second --store second/store --registry "$SERVE_URL"
quietly stowage node-config --for git --store second/store --url "$SERVE_URL" --root second/root
git config --global include.path "$WORK/second/root/etc/stowage/gitconfig"
quietly git clone --recurse-submodules "$SERVE_URL/git/git.example/team/top" again
quietly diff -r -x .git top again
pass "a download through a mirror brings them all"
