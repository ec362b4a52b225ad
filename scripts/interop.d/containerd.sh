#!/usr/bin/env bash
# Real containerd pulls from the mirror through its CRI, whatever shape the node's own configuration had.
# It runs behind an air gap of its own, with its own processes, /etc, /opt, /run and /var.
# CONTAINERD names another binary than the one on PATH.
[[ ${1:-} == inside ]] || exec unshare --mount --net --pid --fork --kill-child --mount-proc bash "$0" inside
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

CONTAINERD=${CONTAINERD:-containerd}
busybox ip link set lo up
mkdir layers
mount -t tmpfs layers layers
for folder in etc opt var; do
  mkdir -p "layers/$folder"/{upper,work}
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$WORK/layers/$folder/upper,workdir=$WORK/layers/$folder/work" "/$folder"
done
mount -t tmpfs run /run
mkdir -p /var/lib/containerd
mount -t tmpfs data /var/lib/containerd
version=$("$CONTAINERD" --version | cut -d ' ' -f 3)
version=${version#v}
echo "   containerd $version"

# The node's own mirror has a private CA, a login, and one image that stowage lacks.
start_registry own secure
own=$REGISTRY
start_registry upstream
app=docker.io/library/app:1 pause=registry.k8s.io/pause:3.99 theirs=docker.io/library/theirs:1
make_image "$REGISTRY/$app" oci
quietly crane copy "$REGISTRY/$app" "$REGISTRY/$pause"
quietly crane auth login "$own" -u alice -p secret
SSL_CERT_FILE=$WORK/own.crt quietly crane copy "$REGISTRY/$app" "$own/library/theirs:1"
echo "components: {site: {images: [$app, $pause]}}" >list.yml
quietly stowage download -r list.yml --mirror "*=$REGISTRY"
htpasswd -Bbn node secret >users
start_serve serve --tls auto --state state --htpasswd users

node_config() {
  stowage node-config --url "$SERVE_URL" --store store --state state --username node --password-stdin \
    --for containerd --root / "$@" <<<secret
}

socket=/run/containerd/containerd.sock
# cri METHOD MESSAGE: one call of the CRI's image service, with curl. It prints the answer's headers.
cri() {
  printf %b "$2" | curl -sS --noproxy '*' --http2-prior-knowledge --unix-socket $socket -D - -o /dev/null \
    -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- "http://localhost/runtime.v1.ImageService/$1"
}

# pull IMAGE: as a kubelet does.
pull() {
  local frame
  printf -v frame '\\x%02x' 0 0 0 0 $((${#1} + 4)) 10 $((${#1} + 2)) 10 ${#1}
  cri PullImage "$frame$1" 2>&1 | tee pull.log | finds '^grpc-status: 0'
}

# The CRI may be absent, but must not be still starting.
cri_has_settled() { cri ImageFsInfo '\x00\x00\x00\x00\x00' | finds -E '^grpc-status: (0|12)\s'; }

# Starts containerd with no images.
restart() {
  if [[ -n ${daemon:-} ]]; then
    kill "$daemon"
    wait "$daemon" || true
  fi
  rm -rf /var/lib/containerd/* /run/containerd
  background containerd "$CONTAINERD"
  daemon=$PID
  eventually cri_has_settled
}

# put FILE: writes standard input to that file of /etc/containerd.
put() { install -D -m 644 /dev/stdin "/etc/containerd/$1"; }

# shape NAME: a node that was set up, and whose config.toml then became standard input.
shape() {
  name=$1
  rm -rf /etc/containerd /etc/docker /etc/stowage
  quietly node_config "${flags[@]}" </dev/null
  put config.toml
}

# mended KEY: the node does not use the mirror, `--check` names KEY, and `node-config` mends it.
mended() {
  local asked
  restart
  if pull $app; then fail "$name: the pull worked before the mending"; fi
  refused "$1" node_config "${flags[@]}" --check
  quietly node_config "${flags[@]}"
  restart
  asked=$(wc -l <serve.log)
  pull $app || fail "$name: containerd did not pull $app"
  command ctr -a $socket -n k8s.io images ls -q | finds -xF $app || fail "$name: containerd does not list $app"
  eventually awk -v asked="$asked" 'NR > asked && /app\/blobs\/.* 200 .*user="node"/ {found = 1} END {exit !found}' serve.log
  "$CONTAINERD" config dump 2>/dev/null | finds -F $pause || fail "$name: the sandbox image is not $pause"
  quietly node_config "${flags[@]}" --check
  pass "$name"
}

still_has_its_mirror() { pull $theirs || fail "$name: the node's own mirror is lost"; }

# left_alone KEY: `--check` and `node-config` both name KEY, and nothing is written.
left_alone() {
  rm -rf before
  cp -a /etc/containerd before
  refused "$1" node_config --check
  refused "$1" node_config
  quietly diff -r before /etc/containerd
  pass "$name: refused"
}

flags=()
CRI='plugins."io.containerd.grpc.v1.cri"'
IMAGES="plugins.'io.containerd.cri.v1.images'"
basic=$(printf alice:secret | base64)

shape "Debian's package" <<TOML
version = 2
[plugins]
  [$CRI]
    [$CRI.cni]
      bin_dir = "/usr/lib/cni"
TOML
mended config_path

shape "Docker's package" <<<'disabled_plugins = ["cri"]'
mended disabled_plugins

shape "containerd config default" < <("$CONTAINERD" config default)
mended config_path

shape "version 1" <<TOML
[plugins.cri.registry.mirrors."docker.io"]
endpoint = ["https://old.example"]
TOML
mended registry.mirrors

shape "mirrors with a CA and a login in registry.configs" <<TOML
version = 2
[$CRI.registry.mirrors."docker.io"]
endpoint = ["https://$own", "https://registry-1.docker.io"]
[$CRI.registry.configs."$own".tls]
ca_file = "$WORK/own.crt"
[$CRI.registry.configs."$own".auth]
username = "alice"
password = "secret"
TOML
mended registry.mirrors
still_has_its_mirror

shape "configs.tls, and registry.auths" <<TOML
version = 2
[$CRI.registry.configs."$own".tls]
insecure_skip_verify = true
[$CRI.registry.auths."https://$own"]
auth = "$basic"
TOML
mended .tls
pull "$own/library/theirs:1" || fail "$name: the node's own registry is lost"

shape "kind, with a mirror for every registry" <<TOML
version = 2
[$CRI.containerd]
  snapshotter = "overlayfs"
  discard_unpacked_layers = true
[$CRI]
  sandbox_image = "registry.k8s.io/pause:3.10"
  restrict_oom_score_adj = false
[$CRI.registry.mirrors."*"]
  endpoint = ["https://$own/v2"]
[$CRI.registry.configs."$own"]
  tls = { insecure_skip_verify = true }
  auth = { auth = "$basic" }
TOML
mended registry.mirrors
still_has_its_mirror

shape "dotted keys and inline tables" <<TOML
version = 2
$CRI.cni.bin_dir = "/usr/lib/cni"
$CRI.registry = { mirrors = { "docker.io" = { endpoint = ["https://old.example"] } } }
TOML
mended registry.mirrors

shape "NVIDIA's drop-in" <<TOML
version = 2
imports = ["/etc/containerd/conf.d/*.toml"]
[$CRI.registry]
config_path = "/etc/containerd/certs.d"
TOML
put conf.d/99-nvidia.toml <<TOML
version = 2
[$CRI.containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
[$CRI.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
TOML
# containerd 2 merges key by key, so only a drop-in with the key hides it.
[[ $version == 1.* ]] || printf '%s\n' "[$CRI.registry]" 'config_path = ""' >>/etc/containerd/conf.d/99-nvidia.toml
mended 99-nvidia.toml

shape "mirrors in a relative import of an import" <<<$'version = 2\nimports = ["site/all.toml"]'
put site/all.toml <<<$'version = 2\nimports = ["../mirrors.toml"]'
put mirrors.toml <<TOML
version = 2
[$CRI.registry.mirrors."docker.io"]
endpoint = ["https://old.example"]
TOML
mended mirrors.toml

own_hosts() {
  cat <<TOML
[host."https://$own"]
  capabilities = ["pull", "resolve"]
  ca = "own.crt"
  [host."https://$own".header]
    Authorization = ["Basic $basic"]
TOML
}

shape "Kubespray, with its own hosts.toml" <<TOML
version = 2
oom_score = 0
[plugins]
  [$CRI]
    sandbox_image = "registry.k8s.io/pause:3.10"
    [$CRI.registry]
      config_path = "/etc/containerd/certs.d"
TOML
put certs.d/docker.io/hosts.toml < <(echo 'server = "https://docker.io"' && own_hosts)
put certs.d/docker.io/own.crt <own.crt
mended docker.io/hosts.toml
still_has_its_mirror

shape "a config_path of its own, with a _default" <<TOML
version = 2
[$CRI.registry]
config_path = "/etc/containerd/registries"
TOML
put registries/_default/hosts.toml < <(own_hosts)
put registries/_default/own.crt <own.crt
mended config_path
still_has_its_mirror
pull ghcr.io/library/theirs:1 || fail "$name: its _default is lost"

flags=(--all-registries)
shape "Docker's certs.d, behind our _default" <<TOML
version = 2
[$CRI.registry]
config_path = "/etc/docker/certs.d"
[$CRI.registry.configs."$own".auth]
auth = "$basic"
TOML
install -D own.crt "/etc/docker/certs.d/$own/ca.crt"
mended config_path
pull "$own/library/theirs:1" || fail "$name: the node's own registry is lost"

# The files are as Spegel leaves them. Its own port is closed here.
shape "Spegel's folder" <<TOML
version = 2
[$CRI.registry]
config_path = "/etc/containerd/certs.d"
TOML
rm -r /etc/containerd/certs.d
mkdir -p /etc/containerd/certs.d/_backup
put certs.d/_default/hosts.toml <<<$'[host.\'http://127.0.0.1:30020\']\ncapabilities = [\'pull\', \'resolve\']'
mended Spegel
flags=()

if [[ $version != 1.* ]]; then
  shape "the list that 2.2 writes" <<TOML
version = 3
imports = ['/etc/containerd/conf.d/*.toml']
[$IMAGES.registry]
config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'
TOML
  mended config_path

  shape "version 2, with a drop-in of version 3" <<TOML
version = 2
imports = ['conf.d/*.toml']
[$CRI.registry]
config_path = '/etc/containerd/certs.d'
TOML
  put conf.d/new.toml <<<'version = 3'
  mended config_path

  shape "version 3, with a drop-in of version 2" <<TOML
version = 3
imports = ['conf.d/*.toml']
[$IMAGES.registry]
config_path = '/etc/containerd/certs.d'
TOML
  put conf.d/old.toml <<TOML
version = 2
[$CRI.registry.configs."$own".auth]
auth = "$basic"
TOML
  mended old.toml
fi

shape "version 2's names with no version" <<<"[$CRI]"
left_alone version

shape "an import that is gone" <<<$'version = 2\nimports = ["gone.toml"]'
left_alone imports

shape "a rewrite rule from k3s" <<TOML
version = 2
[$CRI.registry.mirrors."docker.io".rewrite]
"^(.*)" = "hub/\$1"
TOML
left_alone rewrite

# The files alone do not make `--check` pass.
shape "not restarted" <<<'version = 2'
restart
quietly node_config
refused 'did not reach the mirror' node_config --check
refused 'restart containerd' node_config --check
pass "--check fails until containerd is restarted"
