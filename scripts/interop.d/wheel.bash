# shellcheck shell=bash

# package NAME VERSION TAGS...: makes a wheel in upstream/ for each, and prints the package's table in a pylock.toml.
# Its module says which wheel it came from. It requires $REQUIRES, if that is set.
package() {
  local module=${1//-/_} tags root file
  printf '[[packages]]\nname = "%s"\nversion = "%s"\n' "$1" "$2"
  for tags in "${@:3}"; do
    root=$(mktemp -d -p "$WORK") file=$module-$2-$tags.whl
    mkdir "$root/$module-$2.dist-info"
    echo "WHEEL = '$tags'" >"$root/$module.py"
    printf '%s\n' 'Metadata-Version: 2.1' "Name: $1" "Version: $2" ${REQUIRES:+"Requires-Dist: $REQUIRES"} >"$root/$module-$2.dist-info/METADATA"
    printf '%s\n' 'Wheel-Version: 1.0' 'Root-Is-Purelib: true' "Tag: $tags" >"$root/$module-$2.dist-info/WHEEL"
    printf '%s,,\n' "$module.py" "$module-$2.dist-info"/{METADATA,WHEEL,RECORD} >"$root/$module-$2.dist-info/RECORD"
    (cd "$root" && /usr/bin/python3 -m zipfile -c "$WORK/upstream/$file" ./*)
    printf '[[packages.wheels]]\nurl = "%s"\nhashes = {sha256 = "%s"}\n' "$FILES/$file" "$(sha256sum <"upstream/$file" | cut -d ' ' -f 1)"
  done
}
