# shellcheck shell=bash
# Stands in for the internet: real programs from this machine, under the names that the catalogue lists.

# image NAME ENTRYPOINT PATH...: an image of these programs and folders, their libraries, and busybox.
image() {
  local root path
  root=$(mktemp -d -p "$WORK")
  mkdir -p "$root"/{bin,tmp,usr/local/bin}
  cp /bin/busybox "$root/bin/"
  # Kubernetes' programs need the loader, though ldd calls them static. A module of iptables needs libm.
  cp -L --parents /lib*/ld-linux* /lib/*/libm.so.6 "$root"
  for path in sh sleep cp; do ln -s busybox "$root/bin/$path"; done
  echo "${1##*/}" >"$root/id"
  for path in "${@:3}"; do
    if [[ -d $path ]]; then
      mkdir -p "$root$path"
      cp -a "$path/." "$root$path"
    else
      cp -L "$path" "$root/usr/local/bin/"
      { ldd "$path" 2>/dev/null || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | xargs -r cp -L --parents -t "$root"
    fi
  done
  tar -C "$root" -c . | gzip -1 >"$root.tgz"
  quietly crane append --oci-empty-base -f "$root.tgz" -t "$REGISTRY/$1"
  quietly crane mutate "$REGISTRY/$1" --set-platform linux/amd64 --env PATH=/usr/local/bin:/bin ${2:+--entrypoint "$2"}
  rm -r "$root" "$root.tgz"
}

# list_text FILE...: the text of lists, with flannel's version in the place of its variable.
list_text() {
  local version
  version=$(sed -n '/^  flannel:/,/images:/s/^ *version: //p' "$LISTS/network.yml")
  sed "/flannel/s/\${version}/$version/g" "$@"
}

# place PATTERN: where the one listed URL that matches belongs below upstream/.
place() {
  local url
  url=$(list_text "$LISTS"/*.yml | grep -oE "https://[^ ]*$1")
  url=${url//\$\{arch\}/amd64}
  mkdir -p "upstream/$(dirname "${url#https://}")"
  echo "upstream/${url#https://}"
}

# Scripts that start a program in its image, where the real one is not to be had.
write_wrappers() {
  mkdir wrappers
  # Before an upgrade, kubeadm runs `pause -v` in a Job.
  cat >wrappers/pause <<'SH'
#!/bin/sh
[ $# = 0 ] || exit 0
exec sleep 9999999
SH
  # This etcd and this CoreDNS are older than kubeadm's, and refuse its newer settings.
  cp "$(command -v etcd)" wrappers/etcd-real
  cat >wrappers/etcd <<'SH'
#!/bin/sh
for word; do shift; case $word in --feature-gates* | --watch-progress* | --experimental*) ;; *) set -- "$@" "$word" ;; esac; done
exec etcd-real "$@"
SH
  cp "$(command -v coredns)" wrappers/coredns-real
  cat >wrappers/coredns <<'SH'
#!/bin/sh
busybox grep -v disable "$2" >/dev/shm/Corefile
exec coredns-real -conf /dev/shm/Corefile
SH
  chmod +x wrappers/*
}

# publish_kubernetes FOLDER: the images and the programs of the release whose programs are in the folder.
publish_kubernetes() {
  local PATH=$1:$PATH name version release
  version=$(kubeadm version -o short)
  release=upstream/dl.k8s.io/release/$version/bin/linux/amd64
  mkdir -p "$release"
  for name in kubeadm kubelet kubectl; do
    cp "$1/$name" "$release/"
    sha256sum <"$release/$name" | cut -d ' ' -f 1 >"$release/$name.sha256"
  done
  for name in $(kubeadm config images list --kubernetes-version "$version" 2>/dev/null); do
    # Two releases may share an image.
    if crane digest "$REGISTRY/$name" >/dev/null 2>&1; then continue; fi
    case $name in
      */pause:*) image "$name" pause wrappers/pause ;;
      */etcd:*) image "$name" '' wrappers/etcd* ;;
      */coredns:*) image "$name" coredns wrappers/coredns* ;;
      */kube-proxy:*)
        image "$name" '' "$(command -v kube-proxy)" /usr/sbin/{conntrack,ip{,6}tables{,-save,-restore}} /usr/lib/*/xtables
        ;;
      *) image "$name" '' "$(command -v "$(basename "${name%:*}")")" ;;
    esac
  done
}

# publish_containerd: this machine's containerd, as the release that the lists name. Its last bytes are that release's name.
publish_containerd() {
  local archive
  archive=$(place '/containerd-[^/]*gz')
  mkdir -p runtime/bin
  cp /usr/bin/{containerd,containerd-shim-runc-v2,ctr} runtime/bin/
  basename "$archive" >>runtime/bin/containerd
  tar -C runtime -c bin | gzip -1 >"$archive"
  printf '%s\n' '[Service]' ExecStart=/usr/local/bin/containerd >"$(place containerd.service)"
}

images() {
  local name
  while read -r name; do image "$name" ''; done < <(list_text "$LISTS/network.yml" | grep -oE 'ghcr.io/[^ ]*')
  image docker.io/library/busybox:1.37 ''
}

files() {
  local units=upstream/raw.githubusercontent.com/kubernetes/release/v0.16.2/cmd/krel/templates/latest
  mkdir -p "$units"/{kubelet,kubeadm}
  printf '%s\n' '[Service]' ExecStart=/usr/bin/kubelet >"$units/kubelet/kubelet.service"
  # shellcheck disable=SC2016 # The unit expands it.
  printf '%s\n' '[Service]' ExecStart= \
    'ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS' \
    >"$units/kubeadm/10-kubeadm.conf"
  cp /usr/sbin/runc "$(place '/runc\.[^ ]*')"
  tar -C /usr/lib/cni -cz bridge host-local loopback >"$(place '/cni-plugins-[^ ]*')"
  # No package has crictl, and kubeadm does not call it.
  tar -czT /dev/null >"$(place '/crictl-[^ ]*')"
  # Nor has any flannel: this sets up a bridge in its place.
  cat >"$(place kube-flannel.yml)" <<YAML
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: flannel}
spec:
  selector: {matchLabels: {app: flannel}}
  template:
    metadata: {labels: {app: flannel}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}]
      containers:
        - name: flannel
          image: $(list_text "$LISTS/network.yml" | grep -m 1 -oE 'ghcr.io/[^ ]*')
          volumeMounts: [{name: cni, mountPath: /cni}]
          command: [sh, -c, 'echo "\$0" >/cni/10-bridge.conf; sleep 9999999']
          args: ['{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}']
YAML
}

# Empty packages of version 0, in signed suites.
packages() {
  local name suite top=upstream/mirrors.edge.kernel.org/debian
  quietly gpg --batch --passphrase '' --quick-generate-key archive@example.com ed25519 sign never
  for name in 12.asc security.asc; do gpg --export --armor >"$(place "$name")"; done
  mkdir -p "$top/pool"
  for name in $(sed -n '/^      debian-12:/,/]/p' "$LISTS/packages.yml" | tail -n +2 | tr -d '[],'); do
    make_deb "$top/pool" "$name" 0 all
  done
  for suite in "$top"/dists/bookworm{,-updates} "$(place /debian-security'$')/dists/bookworm-security"; do
    mkdir -p "$suite/main/binary-amd64"
    (cd "$top" && apt-ftparchive packages pool) >"$suite/main/binary-amd64/Packages"
    apt-ftparchive -o "APT::FTPArchive::Release::Codename=${suite##*/}" release "$suite" >Release
    gpg --clearsign <Release >"$suite/InRelease"
  done
  gpgconf --kill gpg-agent
}

# start_upstream FOLDER: all that its lists need but Kubernetes; sets $REGISTRY and $FILES.
start_upstream() {
  LISTS=$1
  mkdir upstream
  start_registry upstream
  start_files files upstream
  write_wrappers
  publish_containerd
  images
  files
  packages
}
