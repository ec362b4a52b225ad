# shellcheck shell=bash
# A store in the real S3 service that $SERVICE names: writers at once, late deletes, replicas behind nginx, and an outage.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/interop.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/apt.bash
source "$here/apt.bash"
# shellcheck source=scripts/interop.d/load.bash
source "$here/load.bash"
# shellcheck source=scripts/interop.d/s3-services.bash
source "$here/s3-services.bash"

"start_$SERVICE"
bucket=s3://mirror/site
start_registry upstream
mkdir -p upstream/{deb/pool,deb/dists/stable/main/binary-arm64,charts} big/DEBIAN
start_files files upstream
files=$FILES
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

for number in $(seq 200); do
  echo "$number" >"upstream/$number.txt"
  echo "$FILES/$number.txt" >one.txt
  quietly stowage download -r one.txt --lock one.lock --arch arm64 --store s3://mirror/row
done
same "what 200 downloads have left" "$(stowage list --format names --store s3://mirror/row | wc -l)" 200
stowage history --check --store s3://mirror/row | finds '^200 changes' || fail "the history of 200 downloads is amiss"
pass "200 writes in a row succeed"

# A proxy holds back each delete of a blob, and passes it on later. Its log has the signed requests.
# shellcheck disable=SC2016 # The variables are nginx's.
start_files link upstream "access_log $WORK/link.requests; client_max_body_size 0; location / {"'
  set $request_kind $request_method$uri$http_x_late;
  if ($request_kind ~ "^DELETE.*/blobs/sha256/[0-9a-f]+$") { return 504; }
  proxy_set_header Host $http_host; proxy_pass '"$AWS_ENDPOINT_URL; }"
link=$FILES late=s3://mirror/late
send_late() { curl -s -o /dev/null -w '%{http_code}' -X DELETE -H 'X-Late: yes' "$link$1"; }
held_back() { awk '$6 == "\"DELETE" && $9 == 504 { print $7 }' link.requests | sort -u; }
has_held_back_two() { (($(held_back | wc -l) >= 2)); }
quietly stowage import image.tar --store "$late"
quietly stowage remove '*' --store "$late"
background late-gc env AWS_ENDPOINT_URL="$link" "$STOWAGE" gc --drop-rollback --store "$late"
eventually has_held_back_two
{ kill -KILL "$PID" && wait "$PID"; } 2>/dev/null || true
same "a delete that comes in time" "$(send_late "$(held_back | sed -n 1p)")" 204
quietly stowage import image.tar --store "$late"
for request in $(held_back); do same "a delete that comes after the import" "$(send_late "$request")" 403; done
quietly stowage verify --store "$late"
pass "the service refuses a delete that arrives after another writer has begun"

quietly s3_at /versioned -X PUT
quietly s3_at '/versioned?versioning=' -X PUT \
  -d '<VersioningConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Status>Enabled</Status></VersioningConfiguration>'
for store in s3://versioned/site s3://mirror/plain; do
  quietly stowage import image.tar --store "$store"
  quietly stowage remove '*' --store "$store"
  stowage gc --drop-rollback --store "$store" --json | jq -c '[.size > 0, .kept_as_versions > 0]' >>freed
done
same "what gc frees and keeps, with versioning and without" "$(xargs <freed)" '[false,true] [true,false]'
pass "gc does not say that it frees what a bucket keeps as versions"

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
  curl -fsSL -r 9000000-19000000 "http://$BALANCER/files/${files#*://}/large.bin" >range
  quietly cmp range <(tail -c +9000001 upstream/large.bin | head -c 10000001)
}

start_replicas redirect --redirect
use_clients
for path in /blobs/ /deb/ /charts/ /files/; do
  cat redirect-?.log | grep -F "$path" | finds -w 307 || fail "nothing below $path was redirected"
done
kill "${ids[@]}"
pass "containerd, apt, Helm and curl follow three replicas' redirects to the service"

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
kill "$SERVICE_ID"
wait "$SERVICE_ID" || true
eventually is_up 0
same "a layer and an unknown tag in an outage" "$(status "/v2/org/app/blobs/$layer") $(status /v2/org/app/manifests/new)" "503 503"
same "a manifest in memory, and the health check" "$(status /v2/org/app/manifests/1) $(status /healthz)" "200 200"
refused "$AWS_ENDPOINT_URL" stowage preflight -r list.yml --store "$bucket"
"start_$SERVICE"
for replica in "http://${replicas[2]}" "$replica"; do eventually is_up 1; done
eventually stowage verify --store "$bucket"
use_clients
quietly stowage remove "$REGISTRY/org/next:1" --store "$bucket"
is_gone() { [[ $(status /v2/org/next/manifests/1) == 404 ]]; }
eventually is_gone
pass "while the service is down a replica answers 503 and says so; after its restart all recovers"
