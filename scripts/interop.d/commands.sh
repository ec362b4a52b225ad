#!/usr/bin/env bash
# Each command that the page prints runs as printed, on a new node, against a new server: a plain one, one with TLS,
# one with a password, and `record`. It runs with only loopback; commands-node.bash is the node.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/wheel.bash
source "$REPO/scripts/interop.d/wheel.bash"

ip link set lo up
chmod 755 "$WORK"
mkdir -p upstream/{deb,rpm,git/app}
start_registry upstream
make_image "$REGISTRY/quay.io/org/app:1" oci
plane=$(kubeadm config images list --kubernetes-version "$(kubeadm version -o short)" 2>/dev/null)
for name in $plane; do quietly crane copy "$REGISTRY/quay.io/org/app:1" "$REGISTRY/$name"; done
echo tool >"upstream/a tool"
for version in 1.0 2.0; do
  make_deb upstream/deb hello-site "$version" all
  make_rpm upstream/rpm hello-site "$version" /opt/hello 'BuildArch: noarch'
done
(cd upstream/deb && apt-ftparchive packages . >Packages)
quietly createrepo_c upstream/rpm
quietly helm create web
for repository in charts other; do
  echo "$repository" >web/from
  quietly helm package web -d "upstream/$repository"
  quietly helm repo index "upstream/$repository"
done
echo a >upstream/git/app/a
commit upstream/git/app
start_git git upstream/git
start_files files upstream
{ echo 'lock-version = "1.0"' && package hello-site 1.0 py3-none-any; } >pylock.toml
cat >list.yml <<YAML
architectures: [amd64]
components:
  site:
    images: [quay.io/org/app:1, $(paste -sd , <<<"$plane")]
    files: ["$FILES/a%20tool"]
    charts: [{repo: "$FILES/charts", name: web, version: 0.1.0}, {repo: "$FILES/other", name: web, version: 0.1.0}]
    git: [{url: "$GIT/app", refs: [main]}]
    wheels: [pylock.toml]
    packages: {debian: [hello-site=1.0], el: [hello-site-1.0]}
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", trusted: true}]}
  el: {type: rpm, repos: [{url: "$FILES/rpm", trusted: true}]}
YAML
quietly stowage download -r list.yml --store 'the store' --mirror "*=$REGISTRY"
sed -i 's/1\.0]/2.0]/g' list.yml
quietly stowage download -r list.yml --store 'the store'
password='p@ss:"w%41/#'
htpasswd -Bbn ann "$password" >users

export WORK
query() { xmllint --html --xpath "$1" page.html 2>/dev/null; }
links() { query "$1/@href" | cut -d '"' -f 2 | sed 's/&amp;/\&/g'; }
ask() { curl -fsSk --noproxy '*' --resolve "${url#*://}:127.0.0.1" -u "ann:$password" "$@"; }
open() { ask -o page.html "$url/$1"; }

# run XPATH CHECK: runs the commands below that element on a new node, answers their questions, and then runs CHECK.
run() {
  local at script='' node
  for at in $(seq "$(query "count($1//div[@class='command'])")"); do
    script+=$(query "string(($1//div[@class='command'])[$at]/code)")$'\n'
  done
  [[ -n $script && $script != *"$WORK"* ]] || fail "$1 has no command, or one with a path of the server: $script"
  node=$(mktemp -d -p "$WORK")
  unshare --mount --pid --fork --kill-child --mount-proc bash "$REPO/scripts/interop.d/commands-node.bash" \
    "$node" "$script" "$2" <<<"$(printf '%s\n' ann "$password" ann "$password")" >node.out 2>&1 ||
    fail "$script$2"$'\n'"$(tail -n 20 node.out)"
  rm -rf "$node"
  ran=$((ran + 1))
}

# Runs the setup of each program that the front page offers.
run_setups() {
  local page programs
  open ''
  mapfile -t programs < <(links '//nav[@class="programs"]/a')
  for page in '' "${programs[@]}"; do
    open "$page"
    run '//*[@id="setup"]' 'grep -q repo.test /etc/stowage/node.json'
  done
}

# Runs each way to get each artifact, with the setup that it needs.
run_ways() {
  local page pages way check
  open ''
  mapfile -t pages < <(links '//*[@id="held"]//td[@class="name"]/a[1]' | grep -ve '2\.0' -e k8s.io)
  for page in "${pages[@]}"; do
    open "$page"
    # shellcheck disable=SC2016 # The node's shell expands these.
    case $page in
      *kind=file*) check='cmp ./*tool "$WORK/upstream/a tool"' ;;
      *kind=chart*other*) check='cmp web-0.1.0.tgz "$WORK/upstream/other/web-0.1.0.tgz"' ;;
      *kind=chart*) check='cmp web-0.1.0.tgz "$WORK/upstream/charts/web-0.1.0.tgz"' ;;
      *kind=deb*) check='dpkg-query -W hello-site | grep 1.0' ;;
      *kind=rpm*) check='rpm -q hello-site-1.0' ;;
      *kind=git*) check='test -f app/a' ;;
      *kind=wheel*) check='pip show hello-site | grep "^Version: 1.0"' ;;
      *) check=: ;;
    esac
    for way in $(seq "$(query 'count(//*[@class="way"])')"); do run "(//*[@class='way'])[$way]" "$check"; done
  done
}

# try_serve NAME FLAG...: tries a server's page in the background. Its state folder is relative.
tries=()
try_serve() {
  start_serve "$1" --store 'the store' --state "state-$1" "${@:2}"
  url=${SERVE_URL/127.0.0.1/repo.test} ran=0
  mkdir "$1"
  (
    cd "$1"
    run_setups
    run_ways
    same "the ways that were tried" "$ran" 25
    pass "serve, $1: $ran ways"
  ) &
  tries+=($!)
  PIDS+=($!)
}
# A second server on one store needs keys of its own, or it is taken for one that has lost them.
for name in plain tls login; do quietly stowage cert init --state "state-$name"; done
try_serve plain
try_serve tls --tls auto --san repo.test
try_serve login --tls auto --san repo.test --htpasswd users

mkdir rehearsal
cd rehearsal
start_server record record --tls auto --state state --san repo.test --allow quay.io,get.example \
  --mirrors-only --mirror "*=$REGISTRY" --mirror "https://get.example=$FILES"
url=${SERVE_URL/127.0.0.1/repo.test} ran=0
run_setups
open ''
run '//*[@id="setup"]' 'crictl pull quay.io/org/app:1'
eventually grep -q quay.io/org/app:1 requirements/recorded.yml
ask -o /dev/null "$url/files/get.example/a%20tool"
has_two_rows() { open '' && [[ $(query 'count(//*[@id="held"]//tbody/tr)') == 2 ]]; }
eventually has_two_rows
run_ways
same "the ways that were tried" "$ran" 15
pass "record: $ran ways, and a registry that it had never seen is recorded"
for try in "${tries[@]}"; do wait "$try"; done
