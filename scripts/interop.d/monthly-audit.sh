#!/usr/bin/env bash
# Once round the loop of docs/monthly-update.md, with its commands as they stand there, and the real syft and osv-scanner:
# a site's report shows a new advisory, `upgrade` moves the image, and after the import the finding is gone.
[[ ${1:-} == inside ]] || exec unshare --net bash "$0" inside
ip link set lo up
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/monthly.bash
source "$REPO/scripts/interop.d/monthly.bash"

# image TAG VERSION: pushes a Debian image that has this version of the package libdemo.
image() {
  mkdir -p root/{etc,var/lib/dpkg}
  printf '%s\n' ID=debian 'VERSION_ID="12"' >root/etc/os-release
  printf '%s\n' 'Package: libdemo' 'Status: install ok installed' 'Architecture: amd64' "Version: $2" '' >root/var/lib/dpkg/status
  tar -C root -cf root.tar etc var
  quietly crane append --oci-empty-base -f root.tar -t "$REGISTRY/team/web:$1"
  quietly crane mutate "$REGISTRY/team/web:$1" --set-platform linux/amd64
}

# publish ID FIXED: adds a critical advisory for libdemo to upstream's database.
publish() {
  mkdir -p advisories www/Debian
  jq -n --arg id "$1" --arg fixed "$2" '{$id, modified: (now | todate),
    severity: [{type: "CVSS_V3", score: "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}],
    affected: [{package: {ecosystem: "Debian:12", name: "libdemo"},
      ranges: [{type: "ECOSYSTEM", events: [{introduced: "0"}, {$fixed}]}]}]}' >"advisories/$1.json"
  rm -f www/Debian/all.zip
  python3 -m zipfile -c www/Debian/all.zip advisories/*.json
}

# deliver MONTH: follows the guide on both sides, and carries the bundle in and the report out.
deliver() {
  follow net 'On the internet side' "$1"
  cp -r "net/$1" north/
  follow north 'At each site' "$1"
  cp north/north.json net/reports/
}

in_net() { (cd net && stowage "$@"); }

start_registry upstream
image 1.0.0 1.0-1
publish TEST-OLD 0.9-1
start_files files www
mkdir -p net/{requirements,reports} north
cat >net/requirements/app.yml <<YAML
advisories: [Debian]
mirrors:
  https://osv-vulnerabilities.storage.googleapis.com: ["$FILES"]
sites:
  north: {arch: [amd64]}
components:
  app:
    images: ["$REGISTRY/team/web:1.0.0"]
YAML
quietly openssl genpkey -algorithm ed25519 -out net/bundle.key
quietly openssl pkey -in net/bundle.key -pubout -out bundle.pub
quietly stowage trust add bundle.pub --store north/store
deliver november
quietly in_net audit --report reports/north.json --fail-on low
pass "November: the site's report has no finding"

publish TEST-NEW 1.0-2
image 1.0.1 1.0-2
follow net 'What to update' december
finds -E 'team/web 1.0.0: TEST-NEW' <net.out || fail "outdated marks no known fix: $(<net.out)"
finds -E 'critical +TEST-NEW .*libdemo +1.0-1 +1.0-2' <net.out || fail "the report has no finding: $(<net.out)"
finds 'team/web:1.0.1' <net/requirements/app.yml || fail "the list has not moved: $(<net.out)"
refused '1 critical or worse' in_net audit --report reports/north.json --fail-on critical
pass "December: outdated and audit --report show the new advisory, and upgrade moves the image"

quietly in_net download --sbom
same "what the update fixes and brings" \
  "$(in_net audit --since reports/north.json --json | jq -c '.update | [.fixes, .brings, .unknown] | map(map(.id))')" '[["TEST-NEW"],[],[]]'
deliver december
for audited in '--store north/store' '--store net/store --report net/reports/north.json'; do
  # shellcheck disable=SC2086 # Each is several flags.
  stowage audit $audited --fail-on low --json >audit.json || fail "audit $audited: $(<audit.json)"
  same "the packages and advisories of $audited" "$(jq -c '[.packages, .databases[0].advisories]' audit.json)" '[1,2]'
done
pass "after the import, the finding is gone at the site and from its report"
