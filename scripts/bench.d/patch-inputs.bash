#!/usr/bin/env bash
# patch-inputs.bash FOLDER PAIR...: fills FOLDER/PAIR/old and FOLDER/PAIR/new with two real releases, by way
# of apt and micromamba. A pair that FOLDER has already is left alone.
# In a pair, a name that ends in .gz is a layer of an image, and any other is a file.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
mkdir -p "${1:?name a folder}"
cd "$1"
inputs=$PWD
scratch=$(mktemp -d -p "$inputs")
trap 'rm -rf "$scratch"' EXIT
apt_options=()

go_gzip() {
  [[ -e $scratch/go-gzip ]] || go build -o "$scratch/go-gzip" "$here/gzip.go"
  "$scratch/go-gzip" "$@"
}

# podman_gzip TAR: the layer as Podman pushes it.
podman_gzip() {
  local podman=(podman --root "$scratch/podman/root" --runroot "$scratch/podman/run" --tmpdir "$scratch/podman/tmp"
    --storage-driver vfs --cgroup-manager cgroupfs --events-backend none)
  rm -rf "$scratch/pushed"
  "${podman[@]}" import --quiet "$1" layer >/dev/null
  "${podman[@]}" push --quiet --compress layer "dir:$scratch/pushed"
  "${podman[@]}" rmi layer >/dev/null
  cat "$scratch/pushed/$(jq -r '.layers[0].digest[7:]' "$scratch/pushed/manifest.json")"
}

# compress_each_way SIDE: writes what each of four compressors makes of the tar SIDE/none beside it.
compress_each_way() {
  go_gzip <"$1/none" >"$1/go.gz"
  go_gzip -level 1 <"$1/none" >"$1/go-1.gz"
  gzip -n <"$1/none" >"$1/gnu.gz"
  podman_gzip "$1/none" >"$1/podman.gz"
}

# unpack_deb PACKAGE: unpacks the lowest version that apt knows into old.root, and the highest into new.root.
# Sets $VERSIONS to all of them, from the highest down.
unpack_deb() {
  local pair
  mapfile -t VERSIONS < <(apt-cache "${apt_options[@]}" madison "$1" | awk -F ' *[|] *' '$3 ~ /Packages/ && !seen[$2]++ { print $2 }')
  for pair in "old ${VERSIONS[-1]}" "new ${VERSIONS[0]}"; do
    apt-get "${apt_options[@]}" -o APT::Sandbox::User="$(id -un)" download -qq "$1=${pair#* }"
    dpkg-deb -x ./*.deb "${pair% *}.root"
    rm ./*.deb
  done
}

# unpack_conda OLD NEW PACKAGE...: installs those two versions into old.root and new.root.
unpack_conda() {
  local pair packages=("${@:3}")
  for pair in "old $1" "new $2"; do
    micromamba create --yes --quiet --no-deps --prefix "$PWD/${pair% *}.root" --channel conda-forge "${packages[@]/%/==${pair#* }}"
  done
  echo "$1 to $2" >about
}

# make_layers PATH...: makes a layer of each of these programs, on both sides.
make_layers() {
  local side path
  for side in old new; do
    for path in "$@"; do
      tar -C "$side.root" --hard-dereference -c "$path" | go_gzip >"$side/${path##*/}.tar.gz"
    done
  done
}

make_base() {
  local package updated=0
  # The last six have had no update.
  local packages=(
    apt libapt-pkg6.0 ca-certificates curl libcurl4 git libc6 libc-bin libglib2.0-0 libssl3 openssl
    perl-base libperl5.36 perl-modules-5.36 python3.11-minimal libpython3.11-minimal libpython3.11-stdlib
    systemd libsystemd-shared util-linux
    bash binutils-x86-64-linux-gnu coreutils dpkg libicu72 libstdc++6
  )
  for package in "${packages[@]}"; do
    unpack_deb "$package"
    ((${#VERSIONS[@]} == 1)) || updated=$((updated + 1))
  done
  tar -C old.root --sort=name --mtime=2026-01-01 -cf old/none .
  tar -C new.root --sort=name --mtime=2026-02-01 -cf new/none .
  compress_each_way old
  compress_each_way new
  echo "${#packages[@]} packages, $updated of them updated" >about
}

make_scheduler() {
  local side
  unpack_conda 1.34.0 1.34.3 kubernetes-server
  for side in old new; do
    tar -C "$side.root" --hard-dereference -cf "$side/none" bin/kube-scheduler
    compress_each_way "$side"
  done
}

make_kubernetes() {
  local side
  unpack_conda 1.34.0 1.34.3 kubernetes-{server,node,client}
  make_layers bin/kube-{apiserver,controller-manager,scheduler,proxy}
  for side in old new; do cp "$side.root"/bin/{kubeadm,kubelet,kubectl} "$side"; done
}

make_crane() {
  unpack_conda 0.21.2 0.21.3 crane
  make_layers bin/crane
}

make_kustomize() {
  unpack_conda 5.7.1 5.8.1 kustomize
  make_layers bin/kustomize
}

# apt gets lists of its own, so that this machine's architectures stay as they are.
make_containerd_arm64() {
  local state=$scratch/apt
  local apt_options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$state"
    -o Dir::State="$state" -o Dir::State::status=/dev/null)
  mkdir -p "$state/lists/partial"
  apt-get "${apt_options[@]}" -o APT::Sandbox::User="$(id -un)" update -qq
  unpack_deb containerd
  ((${#VERSIONS[@]} > 1)) || { echo "apt knows only one version of containerd" >&2 && exit 1; }
  make_layers usr/bin/containerd
  echo "${VERSIONS[-1]} to ${VERSIONS[0]}" >about
}

for name in "${@:2}"; do
  [[ ! -e $inputs/$name ]] || continue
  mkdir -p "$scratch/$name"/{old,new}
  cd "$scratch/$name"
  "make_${name//-/_}"
  rm -r old.root new.root
  mv "$scratch/$name" "$inputs/$name"
done
