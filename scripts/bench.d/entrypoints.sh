#!/usr/bin/env bash
# What the check of entrypoints costs on real layers: eight Go programs, each on a base of this
# machine's essential Debian packages, all with gzip.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"
# The comparison is with --no-deep, which an earlier build may not have.
BESIDE=

programs=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubeadm coredns etcd helm)
arch=$(dpkg --print-architecture)
start_registry upstream
mkdir empty
start_files far empty "location / { proxy_pass http://$REGISTRY; proxy_max_temp_file_size 0; limit_rate 20000000; }"

# shellcheck disable=SC2016 # dpkg-query expands these.
mapfile -t essential < <(dpkg-query -W -f '${Essential} ${binary:Package}\n' | sed -n 's/^yes //p')
dpkg -L "${essential[@]}" libc6 | sed -n 's,^/,,p' | sort -u |
  tar -C / --no-recursion --ignore-failed-read -czf base.tar.gz -T - 2>/dev/null
mkdir -p root/usr/local/bin
printf '#!/bin/sh\nexec "$@"\n' | install -m 755 /dev/stdin root/usr/local/bin/start.sh
tar -C root -czf script.tar.gz usr/local/bin/start.sh
for program in "${programs[@]}"; do
  cp "$(command -v "$program")" root/usr/local/bin/
  tar -C root -czf "$program.tar.gz" "usr/local/bin/$program"
  image=$REGISTRY/bench/$program
  quietly crane append -f base.tar.gz -f "$program.tar.gz" -t "$image:layers"
  # The best case: the first file of the top layer is the answer.
  quietly crane mutate "$image:layers" --set-platform "linux/$arch" --entrypoint "/usr/local/bin/$program" -t "$image:program"
  # The worst: any layer could have a start.sh earlier on the PATH, so all are read to their ends.
  quietly crane mutate "$image:layers" --set-platform "linux/$arch" --append script.tar.gz \
    --entrypoint "start.sh,$program" -t "$image:script"
done
row "the layers" "$(($(cat ./*.tar.gz | wc -c) / 1000000)) MB, and $(($(cat ./*.tar.gz | gzip -d | wc -c) / 1000000)) MB unpacked"

fresh='rm -rf store requirements/stowage.lock'
mkdir requirements
for start in program script; do
  for place in "far ${FILES#http://}" "near $REGISTRY"; do
    read -r distance host <<<"$place"
    for program in "${programs[@]}"; do echo "$host/bench/$program:$start"; done >requirements/bench.txt
    measure "$start, $distance: download" "$fresh" "$STOWAGE" download --arch "$arch"
    checked=$TOOK
    measure "$start, $distance: download --no-deep" "$fresh" "$STOWAGE" download --arch "$arch" --no-deep
    row "$start, $distance: times as long with the check" "$(ratio "$checked" "$TOOK")"
  done
  measure "$start: preflight --store after --no-deep" 'rm -rf store/.stowage/deep' \
    "$STOWAGE" preflight --arch "$arch" --store store
  quietly stowage download --arch "$arch"
  measure "$start: preflight --store after download" 'rm -rf store/.stowage/deep' \
    "$STOWAGE" preflight --arch "$arch" --store store
done
