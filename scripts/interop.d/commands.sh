#!/usr/bin/env bash
# Each command that the page prints runs as printed, on a plain, a TLS and a password server.
# It runs with only loopback, and with overlays on /etc, /usr and /var.
[[ ${1:-} == inside ]] || exec unshare --mount --net bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/wheel.bash
source "$REPO/scripts/interop.d/wheel.bash"

ip link set lo up
chmod 755 "$WORK"
mkdir -p upstream/{deb,rpm,git/app} bin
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

# Real programs, with their state kept in $WORK. ctr stands in for crictl, and skopeo, which reads the same files, for Docker.
ln -s "$STOWAGE" bin/stowage
start_containerd
ssh() { "${@:2}"; }
crictl() { ctr images pull --hosts-dir /etc/containerd/certs.d "$2"; }
docker() {
  local verify
  verify=$(jq --arg host "${2%%/*}" '.["insecure-registries"] | index($host) | not' /etc/docker/daemon.json)
  skopeo copy "--src-tls-verify=$verify" "docker://$2" dir:pulled
}
dnf() { command dnf -y --noplugins --releasever 9 "$@"; }
export -f ssh crictl docker dnf ctr podman
export WORK PATH=$WORK/bin:$PATH no_proxy=$no_proxy,repo.test NO_PROXY=$NO_PROXY,repo.test PIP_BREAK_SYSTEM_PACKAGES=1

query() { xmllint --html --xpath "$1" page.html 2>/dev/null; }
open() { curl -fsSk -u "ann:$password" -o page.html "$url/$1"; }

# run XPATH CHECK: runs the commands below that element on a new node, answers their questions, and then runs CHECK.
run() {
  local at script='' node
  for at in $(seq "$(query "count($1//div[@class='command'])")"); do
    script+=$(query "string(($1//div[@class='command'])[$at]/code)")$'\n'
  done
  node=$(mktemp -d -p "$WORK")
  # shellcheck disable=SC2016 # The inner shell expands these.
  { for _ in $(seq 3); do printf '%s\n' ann "$password" node1; done; } | quietly unshare --mount bash -ec '
    cd "$0"
    for folder in etc usr var root; do
      mkdir $folder $folder.work
      mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$0/$folder,workdir=$0/$folder.work" /$folder
    done
    rm -rf /etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} /etc/{yum.repos.d,pip.conf,containerd} /root/.{config,docker,pip}
    echo 127.0.0.1 repo.test >>/etc/hosts
    unset DOCKER_CONFIG XDG_CONFIG_HOME SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO "${!PIP_I@}" PIP_CERT PIP_CONFIG_FILE
    export HOME=/root XDG_RUNTIME_DIR=$0/run
    read() { builtin read "$@" || true; }
    set -o pipefail
    eval "$1"
    eval "$2"' "$node" "$script" "$2"
  rm -rf "$node"
  ran=$((ran + 1))
}

for flags in '' '--tls auto --state state --san repo.test' '--tls auto --state state --san repo.test --htpasswd users'; do
  # shellcheck disable=SC2086 # They are several words.
  start_serve serve --store 'the store' $flags
  url=${SERVE_URL/127.0.0.1/repo.test} ran=0
  curl() { command curl --resolve "${url#*://}:127.0.0.1" "$@"; }
  open ''
  mapfile -t programs < <(query '//nav[@class="programs"]/a/@href' | cut -d '"' -f 2)
  mapfile -t pages < <(query '//*[@id="held"]//td[@class="name"]/a[1]/@href' | cut -d '"' -f 2 | sed 's/&amp;/\&/g' | grep -ve '2\.0' -e k8s.io)
  for page in '' "${programs[@]}"; do
    open "$page"
    run '//*[@id="setup"]' 'grep -q repo.test /etc/stowage/urls'
  done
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
  same "the ways that were tried" "$ran" 25
  kill "$PID"
  pass "serve $flags: $ran ways"
done
