# shellcheck shell=bash
# shellcheck disable=SC2034 # The variables set here are for the scripts that source this file.
# What the interop scripts share. Sourcing it moves into a new folder, $WORK, which is removed at
# the end together with every process that `background` started. $REPO is the repository.
set -euo pipefail

REPO=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
STOWAGE=${STOWAGE:?run this through scripts/interop}
WORK=$(mktemp -d)
PIDS=()
cd "$WORK"
export HOME=$WORK/home DOCKER_CONFIG=$WORK/home/.docker
# A client that falls back to a public host meets a dead proxy, and so never leaves this machine.
export no_proxy=127.0.0.1,localhost,::1 http_proxy=http://127.0.0.1:1 https_proxy=http://127.0.0.1:1
export NO_PROXY=$no_proxy HTTP_PROXY=$http_proxy HTTPS_PROXY=$https_proxy
mkdir -p "$DOCKER_CONFIG"

finish() {
  local status=$? log
  if ((status != 0)); then
    for log in "$WORK"/{,pods/*/*/}*.log; do
      [[ -s $log ]] && { echo "--- $log"; tail -n 8 "$log" | cut -c 1-300; } >&2
    done
  fi
  ((${#PIDS[@]} == 0)) || kill "${PIDS[@]}" 2>/dev/null || true
  wait 2>/dev/null || true
  cd /
  findmnt -rno TARGET | { grep "^$WORK/" || true; } | sort -r | xargs -r umount -l || true
  rm -rf "$WORK"
}
trap finish EXIT
trap 'exit 1' TERM INT

stowage() { "$STOWAGE" "$@"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
pass() { echo "   ok: $*"; }

# same WHAT ACTUAL EXPECTED
same() { [[ -n $2 && $2 == "$3" ]] || fail "$1: got '$2', expected '$3'"; }

# finds GREP-ARGUMENT...: `grep -q` that reads all its input first, so that a writer never meets a
# closed pipe, which pipefail would count as a failure.
finds() { grep -q "$@" <<<"$(cat)"; }

# quietly COMMAND...: shows its output only if it fails.
quietly() { "$@" >"$WORK/last.out" 2>&1 || { cat "$WORK/last.out" >&2; fail "$*"; }; }

# refused TEXT COMMAND...: the command must fail, and say TEXT.
refused() {
  local text=$1
  shift
  if "$@" >"$WORK/last.out" 2>&1; then fail "it should have failed: $*"; fi
  grep -qiF -- "$text" "$WORK/last.out" || { cat "$WORK/last.out" >&2; fail "no '$text' from: $*"; }
}

# background NAME COMMAND...: its output goes to NAME.log, and its id to $PID.
background() {
  local name=$1
  shift
  "$@" >"$WORK/$name.log" 2>&1 &
  PID=$!
  PIDS+=("$PID")
}

# eventually COMMAND...: waits up to a minute for it to succeed.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "it never succeeded: $*"
    sleep 0.1
  done
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Below the range that the kernel hands out by itself.
free_port() {
  local port
  while port=$((20000 + RANDOM % 12000)) && listening "$port"; do :; done
  echo "$port"
}

# start_serve NAME ARGUMENT...: sets $SERVE_URL, $SERVE (host:port) and $PID.
start_serve() { start_server serve "$@"; }

# start_server serve|record NAME ARGUMENT...: see start_serve.
start_server() {
  local verb=$1 name=$2
  shift 2
  rm -f "$WORK/$name.log"
  background "$name" "$STOWAGE" "$verb" --listen 127.0.0.1:0 "$@"
  eventually grep -q '^listening on ' "$WORK/$name.log"
  SERVE_URL=$(sed -n 's/^listening on //p' "$WORK/$name.log" | head -n 1)
  SERVE=${SERVE_URL#*://}
}

# start_registry NAME [secure]: a docker-registry; sets $REGISTRY (host:port). A secure one has the
# self-signed certificate NAME.crt, and the user "alice" with the password "secret".
start_registry() {
  local name=$1 port
  port=$(free_port)
  REGISTRY=127.0.0.1:$port
  cat >"$WORK/$name.yml" <<YAML
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: $WORK/$name.data}, delete: {enabled: true}}
http:
  addr: $REGISTRY
YAML
  if [[ ${2:-} == secure ]]; then
    quietly openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
      -addext subjectAltName=IP:127.0.0.1,DNS:localhost -keyout "$WORK/$name.key" -out "$WORK/$name.crt"
    htpasswd -Bbn alice secret >"$WORK/$name.htpasswd"
    cat >>"$WORK/$name.yml" <<YAML
  tls: {certificate: $WORK/$name.crt, key: $WORK/$name.key}
auth: {htpasswd: {realm: test, path: $WORK/$name.htpasswd}}
YAML
  fi
  background "$name" docker-registry serve "$WORK/$name.yml"
  eventually listening "$port"
}

# start_files NAME FOLDER [DIRECTIVES]: nginx on a folder; sets $FILES (its URL).
start_files() {
  local port
  port=$(free_port)
  FILES=http://127.0.0.1:$port
  cat >"$WORK/$1.conf" <<CONF
daemon off; user root; worker_processes auto; pid $WORK/$1.pid; error_log stderr;
events { worker_connections 4096; }
http { access_log off; sendfile on; server { listen 127.0.0.1:$port; root $(realpath "$2"); ${3:-} } }
CONF
  background "$1" nginx -e stderr -c "$WORK/$1.conf"
  eventually listening "$port"
}

# start_git NAME FOLDER [WORKERS]: git's own HTTP backend on a folder of repositories; sets $GIT (its URL).
start_git() {
  background "$1-cgi" fcgiwrap -c "${3:-4}" -s "unix:$WORK/$1.sock"
  eventually test -S "$WORK/$1.sock"
  # Its workers would outlive it.
  eventually pgrep -P "$PID"
  mapfile -t -O "${#PIDS[@]}" PIDS < <(pgrep -P "$PID")
  start_files "$1" "$2" "location / { include /etc/nginx/fastcgi_params; fastcgi_pass unix:$WORK/$1.sock;
    fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend; fastcgi_param PATH_INFO \$uri;
    fastcgi_param GIT_PROJECT_ROOT \$document_root; fastcgi_param GIT_HTTP_EXPORT_ALL 1; }"
  GIT=$FILES
}

# commit FOLDER: commits all that it has to `main`, and makes it a repository if it is none.
commit() {
  [[ -d $1/.git ]] || git init -q -b main "$1"
  git -C "$1" add -A
  git -C "$1" -c user.name=test -c user.email=test@example.org commit -qm "$RANDOM"
}

# make_image REFERENCE docker|oci: pushes an image for amd64 and arm64. Each has this machine's
# busybox with that architecture in its ELF header, and a file /id that says "REFERENCE's last part,
# a space, its architecture".
make_image() {
  local reference=$1 format=$2 arch root children=() oci=() docker=()
  local -A elf_machine=([amd64]='\x3e' [arm64]='\xb7')
  if [[ $format == oci ]]; then oci=(--oci-empty-base); else docker=(--docker-empty-base); fi
  for arch in amd64 arm64; do
    root=$(mktemp -d -p "$WORK")
    mkdir "$root/bin"
    cp /bin/busybox "$root/bin/"
    printf %b "${elf_machine[$arch]}" | dd of="$root/bin/busybox" bs=1 seek=18 conv=notrunc status=none
    echo "${reference##*/} $arch" >"$root/id"
    tar -C "$root" -cf "$root.tar" bin id
    quietly crane append "${oci[@]}" -f "$root.tar" -t "$reference-$arch"
    quietly crane mutate "$reference-$arch" --set-platform "linux/$arch" --entrypoint /bin/busybox,cat,/id
    children+=(-m "$reference-$arch")
  done
  quietly crane index append "${docker[@]}" "${children[@]}" -t "$reference"
}

# make_deb FOLDER NAME VERSION ARCH [FIELD...]
make_deb() {
  local root
  root=$(mktemp -d -p "$WORK")
  mkdir -m 755 "$root/DEBIAN"
  printf '%s\n' "Package: $2" "Version: $3" "Architecture: $4" "Maintainer: A <a@example.com>" "Description: $2" \
    "${@:5}" >"$root/DEBIAN/control"
  quietly dpkg-deb --build "$root" "$1"
}

# make_rpm FOLDER NAME VERSION FILE [LINE...]
make_rpm() {
  printf '%s\n' "Name: $2" "Version: $3" "Release: 1" "Summary: $2 <&>" "License: MIT" "AutoReqProv: no" "${@:5}" \
    %description "$2" %install "install -D -m 644 /dev/null %{buildroot}$4" %files "$4" >"$WORK/$2.spec"
  quietly rpmbuild -bb --define "_topdir $WORK/rpmbuild" --define "_rpmdir $WORK/$1" --define '__os_install_post %nil' \
    "$WORK/$2.spec"
}

# A containerd of our own, for `ctr` below.
start_containerd() {
  cat >"$WORK/containerd.toml" <<TOML
version = 2
root = "$WORK/containerd/root"
state = "$WORK/containerd/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
[grpc]
address = "$WORK/containerd.sock"
TOML
  background containerd containerd --config "$WORK/containerd.toml"
  eventually ctr version
}

ctr() { CONTAINERD_SNAPSHOTTER=native command ctr --address "$WORK/containerd.sock" "$@"; }

podman() {
  command podman --root "$WORK/podman/root" --runroot "$WORK/podman/run" --tmpdir "$WORK/podman/tmp" \
    --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"
}
