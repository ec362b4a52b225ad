#!/usr/bin/env bash
# Headless Chromium opens the page of a store with 10,000 artifacts, and with markup in names and misses.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream
make_image "$REGISTRY/org/app:1" oci
echo "$REGISTRY/org/app:1" >list.txt
quietly stowage download -r list.txt --lock list.lock

# The one image under 9,999 names, every thousandth without arm64, and once as a file that is all markup.
markup="\"'></title></script><img id=smuggled src=x onerror=\"document.title='taken'\">"
jq --arg markup "$markup" '.manifests[0] as $image
  | def record(change): $image | .annotations |= {"io.stowage.artifact": (.["io.stowage.artifact"] | fromjson | change | tojson)};
  .manifests = [range(9999) as $n | record(.name = "example.com/team/app-\($n):1"
      | if $n % 1000 == 0 then .arches = ["amd64"] | .slots |= .[:1] else . end)]
    + [record(.kind = "file" | .name = "https://example.com/\($markup)" | .components = [$markup] | .source = $markup
      | .aliases = [$markup] | .accepted = [{pinned: $markup, found: $markup}])]' store/index.json >index.json
mv index.json store/index.json
start_serve serve
encoded=$(jq -rn --arg markup "$markup" '$markup | @uri')
curl -s -o /dev/null "$SERVE_URL/files/example.com/missing/$encoded" -o /dev/null "$SERVE_URL/v2/a/manifests/1?ns=$encoded"

# open QUERY: the document after its script has run goes to dom.html.
open() {
  chromium --headless --no-sandbox --disable-gpu --user-data-dir="$WORK/chromium" --enable-logging=stderr \
    --no-first-run --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
    --dump-dom "$SERVE_URL/?$1" >dom.html 2>chromium.err
  if grep CONSOLE chromium.err; then fail "the browser complained of /?$1"; fi
  same "smuggled elements in /?$1" "$(query 'count(//img | //*[@id="smuggled"] | //*[@src])')" 0
  same "copy buttons that the script left hidden" "$(query 'count(//button[@hidden])')" 0
}
query() { xmllint --html --xpath "$1" dom.html 2>/dev/null; }

open ""
same "the totals" "$(query 'string(//*[@class="totals"]/a[1])'), $(query 'string(//*[@class="totals"]/a[2])')" "9999 images, 1 file"
same "rows on the first page" "$(query 'count(//*[@id="held"]//tbody/tr)')" 200
same "the latest miss" "$(query 'string(//*[@id="misses"]//td/text())')" "$markup/a:1"
open "gaps=on"
same "gaps" "$(query 'count(//td/span[@class="gap"])')" 10
open "q=app-4242"
same "what the search finds" "$(query 'string(//*[@id="held"]//td/a)')" example.com/team/app-4242:1
pass "the page shows 10,000 artifacts by the screenful, with their gaps, and searches them"

open "q=$encoded"
same "the search field" "$(query 'string(//input[@name="q"]/@value)')" "$markup"
link=$(query 'string(//*[@id="held"]//td/a/@href)')
open "${link#./?}"
same "the heading" "$(query 'string(//h1)')" "https://example.com/$markup"
same "requests for anything but the page" "$(grep -c -v -e ' GET / ' -e ^listening serve.log)" 2
pass "markup in names, misses and searches stays text, and the page loads nothing else"
