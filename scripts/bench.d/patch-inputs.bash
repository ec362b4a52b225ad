#!/usr/bin/env bash
# Fills FOLDER with real pairs, as old/NAME.tar and new/NAME.tar, by way of apt and micromamba.
set -euo pipefail
mkdir -p "${1:?name a folder}"/{old,new}
cd "$1"

# Each at the lowest and the highest version that apt knows. The last six have had no update.
packages=(
  apt libapt-pkg6.0 ca-certificates curl libcurl4 git libc6 libc-bin libglib2.0-0 libssl3 openssl
  perl-base libperl5.36 perl-modules-5.36 python3.11-minimal libpython3.11-minimal libpython3.11-stdlib
  systemd libsystemd-shared util-linux
  bash binutils-x86-64-linux-gnu coreutils dpkg libicu72 libstdc++6
)
updated=0
for package in "${packages[@]}"; do
  mapfile -t versions < <(apt-cache madison "$package" | awk -F ' *[|] *' '$3 ~ /Packages/ && !seen[$2]++ { print $2 }')
  ((${#versions[@]} == 1)) || updated=$((updated + 1))
  for pair in "old ${versions[-1]}" "new ${versions[0]}"; do
    (cd "${pair% *}" && apt-get download -qq "$package=${pair#* }" 2>/dev/null && dpkg-deb -x ./*.deb base && rm ./*.deb)
  done
done
tar -C old/base --sort=name --mtime=2026-01-01 -cf old/base.tar .
tar -C new/base --sort=name --mtime=2026-02-01 -cf new/base.tar .

for pair in "old 1.34.0" "new 1.34.3"; do
  side=${pair% *}
  micromamba create --yes --quiet --no-deps --prefix "$PWD/$side/conda" --channel conda-forge "kubernetes-server=${pair#* }"
  tar -C "$side/conda" --hard-dereference -cf "$side/binary.tar" bin/kube-scheduler
done
rm -r {old,new}/{base,conda}
echo "${#packages[@]} packages, $updated of them updated" >made
