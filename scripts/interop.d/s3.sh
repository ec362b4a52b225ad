#!/usr/bin/env bash
# A store in a real SeaweedFS: writers at once, replicas behind nginx, and an outage.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/apt.bash
source "$here/apt.bash"
# shellcheck source=scripts/interop.d/load.bash
source "$here/load.bash"
# shellcheck source=scripts/interop.d/seaweed.bash
source "$here/seaweed.bash"

start_seaweed
bucket=s3://mirror/site
start_registry upstream
mkdir -p upstream/{deb/pool,deb/dists/stable/main/binary-arm64,charts} big/DEBIAN
start_files files upstream
make_image "$REGISTRY/org/app:1" oci
make_image "$REGISTRY/org/next:1" docker
# Each is large enough to be redirected to, and the file to be uploaded in parts.
head -c 20M /dev/urandom >upstream/large.bin
head -c 1100K /dev/urandom >big/noise
printf '%s\n' 'Package: big' 'Version: 1' 'Architecture: arm64' 'Maintainer: A <a@example.com>' 'Description: big' >big/DEBIAN/control
quietly dpkg-deb --build big upstream/deb/pool
quietly helm create web
cp big/noise web/
quietly helm package web -d upstream/charts
quietly helm repo index upstream/charts
(cd upstream/deb && apt-ftparchive packages pool >dists/stable/main/binary-arm64/Packages && apt-ftparchive release dists/stable >"$WORK/Release")
mv Release upstream/deb/dists/stable/
cat >list.yml <<YAML
components:
  image: {images: ["$REGISTRY/org/app:1"]}
  file: {files: ["$FILES/large.bin"]}
  chart: {charts: [{repo: "$FILES/charts", name: web, version: 0.1.0}]}
  deb: {arch: [arm64], packages: {debian: [big]}}
distros:
  debian: {type: deb, repos: [{url: "$FILES/deb", suites: [stable], trusted: true}]}
YAML
echo "$REGISTRY/org/next:1" >next.txt
quietly stowage download -r list.yml
parts=(image file chart deb)
for part in "${parts[@]}"; do quietly stowage export --component "$part" -o "$part.tar"; done
held() { stowage list --json --store "$1" | jq -c '[.artifacts[] | [.name, .digest]] | sort'; }

AWS_SECRET_ACCESS_KEY=wrong refused 'check AWS_SECRET_ACCESS_KEY' stowage list --store "$bucket"
AWS_ACCESS_KEY_ID=wrong refused 'check AWS_ACCESS_KEY_ID' stowage list --store "$bucket"
AWS_ENDPOINT_URL=${AWS_ENDPOINT_URL/http/https} refused 'the scheme' stowage list --store "$bucket"
refused "bucket's name" stowage import image.tar --store s3://absent/site
pass "a wrong key, scheme or bucket is named"

# gc has the imports' own blobs to delete, and each writer has a work folder of its own, as on another machine.
quietly stowage import "${parts[@]/%/.tar}" --store "$bucket"
for round in 1 2 3; do
  quietly stowage remove '*' --store "$bucket"
  writers=()
  for command in "${parts[@]:0:round}" gc "${parts[@]:round}"; do
    if [[ $command == gc ]]; then arguments=(gc --drop-rollback); else arguments=(import "$command.tar"); fi
    background "$command" env XDG_CACHE_HOME="$WORK/work-$command" "$STOWAGE" "${arguments[@]}" --store "$bucket"
    writers+=("$PID")
  done
  for writer in "${writers[@]}"; do wait "$writer" || fail "a writer failed"; done
  same "what the bucket holds" "$(held "$bucket")" "$(held store)"
  quietly stowage verify --store "$bucket"
done
quietly stowage history --check --store "$bucket"
quietly stowage preflight -r list.yml --store "$bucket"
pass "four imports and a gc at once lose nothing, three times over"

key=/site/blobs/sha256/$(echo abandoned | sha256sum | cut -c 1-64)
id=$(s3 "$key?uploads=" -X POST | xmllint --xpath 'string(//*[local-name()="UploadId"])' -)
quietly s3 "$key?partNumber=1&uploadId=$id" -T big/noise
s3 '?uploads=' | finds "$id" || fail "the upload is not listed"
quietly stowage gc --store "$bucket"
if s3 '?uploads=' | finds "$id"; then fail "gc left an abandoned upload"; fi
pass "gc clears an abandoned upload"

quietly stowage cert init --state state
start_containerd
# start_replicas NAME ARGUMENT...: three behind nginx. Sets $ids and $replicas.
start_replicas() {
  ids=() replicas=()
  for number in 1 2 3; do
    start_serve "$1-$number" --store "$bucket" --state state "${@:2}"
    ids+=("$PID") replicas+=("$SERVE")
  done
  start_balancer http "${replicas[@]}"
}
use_clients() {
  quietly ctr images pull --plain-http --platform linux/arm64 "$BALANCER/org/app:1"
  quietly ctr images remove --sync "$BALANCER/org/app:1"
  curl -fsS "http://$BALANCER/keys/stowage.asc" >stowage.asc
  rm -rf node web-0.1.0.tgz
  new_apt node "deb [signed-by=$WORK/stowage.asc] http://$BALANCER/deb/debian debian main"
  quietly in_apt node update --error-on=any
  quietly in_apt node install --download-only -y big
  quietly cmp node/var/cache/apt/archives/big_1_arm64.deb upstream/deb/pool/big_1_arm64.deb
  quietly helm pull --repo "http://$BALANCER/charts" web
  quietly cmp web-0.1.0.tgz upstream/charts/web-0.1.0.tgz
  curl -fsSL -r 9000000-19000000 "http://$BALANCER/files/${FILES#*://}/large.bin" >range
  quietly cmp range <(tail -c +9000001 upstream/large.bin | head -c 10000001)
}

start_replicas redirect --redirect
use_clients
for path in /blobs/ /deb/ /charts/ /files/; do
  cat redirect-?.log | grep -F "$path" | finds -w 307 || fail "nothing below $path was redirected"
done
kill "${ids[@]}"
pass "containerd, apt, Helm and curl follow three replicas' redirects to SeaweedFS"

start_replicas plain
use_clients
if grep -E '(^| )307 ' plain-?.log; then fail "a replica redirected"; fi
pass "they work through three replicas that stream"

quietly stowage download -r next.txt --lock next.lock --store "$bucket"
for replica in "${replicas[@]}"; do eventually crane validate --remote "$replica/org/next:1"; done
start_load "http://$BALANCER"
kill "${ids[0]}"
wait "${ids[0]}" || fail "the replica did not stop cleanly"
quietly crane validate --remote "$BALANCER/org/next:1"
stop_load
pass "each replica takes up a download, and stopping one fails none of $requests requests"

replica=http://${replicas[1]}
layer=$(crane manifest --platform linux/arm64 "$REGISTRY/org/app:1" | jq -r '.layers[0].digest')
status() { curl -s -o /dev/null -w '%{http_code}' "$replica$1"; }
is_up() { curl -fsS "$replica/metrics" | finds -x "stowage_store_up $1"; }
kill "$SEAWEED"
wait "$SEAWEED" || true
eventually is_up 0
same "a layer and an unknown tag in an outage" "$(status "/v2/org/app/blobs/$layer") $(status /v2/org/app/manifests/new)" "503 503"
same "a manifest in memory, and the health check" "$(status /v2/org/app/manifests/1) $(status /healthz)" "200 200"
refused "$AWS_ENDPOINT_URL" stowage preflight -r list.yml --store "$bucket"
start_seaweed
eventually is_up 1
eventually stowage verify --store "$bucket"
use_clients
quietly stowage remove "$REGISTRY/org/next:1" --store "$bucket"
is_gone() { [[ $(status /v2/org/next/manifests/1) == 404 ]]; }
eventually is_gone
pass "while SeaweedFS is down a replica answers 503 and says so; after its restart all recovers"
