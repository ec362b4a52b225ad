#!/usr/bin/env bash
# Random Go templates give the same text in stowage as in Helm, which has the real text/template and Sprig.
# A ResourceSet and a chart each put the hash of that text into an image's tag.
#
#   STOWAGE_TEMPLATE_SEEDS=0..5000 scripts/interop templates     other seeds; the last is left out
# shellcheck disable=SC2016 # The variables in single quotes are the templates'.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/random.bash
source "$REPO/scripts/interop.d/random.bash"

DATA='{"name": "Web_1", "big": 20260101, "half": 0.5, "none": null, "off": false, "list": ["b", "a", "b"],
  "labels": {"env": "prod", "empty": ""}, "deep": {"labels": {"tier": "1"}, "items": [{"a": 1}, [2, "x"]]}}'

# The forms of an expression of each type. In a form, @T stands for an expression of the type T: a String, an
# Integer, a Boolean, a List, a Map, or Any of them. The forms with no @ end the nesting.
# shellcheck disable=SC2034 # `expand` reads them by name.
{
  S=('""' '"a-b c"' '" Two  words "' '"/x/../y.tar.gz/"' '"a/b.yaml"' '"1.10"' '"yes"' '"x: y #z"' '"l1\nl2\n"' '"<a&b>"'
    '"it'\''s \"q\""' '"- a"' '"2026-01-31"' '"0x1F"' '"*"' '$d.name' '$d.labels.env'
    '(upper @S)' '(lower @S)' '(title @S)' '(trim @S)' '(trimAll "a/ " @S)' '(trimPrefix "a" @S)' '(trimSuffix "/" @S)'
    '(nospace @S)' '(replace @S "_" @S)' '(repeat 2 @S)' '(substr 0 3 @S)' '(trunc (int @I) @S)' '(quote @A @A)' '(squote @A)'
    '(cat @A @A)' '(indent 2 @S)' '(nindent 1 @S)' '(toString @A)' '(join "," @L)' '(base @S)' '(dir @S)' '(ext @S)'
    '(clean @S)' '(regexFind "[a-z]+" @S)' '(regexReplaceAll "(\\w)(\\w)" @S "${2}$1")' '(b64enc @S | b64dec)'
    '(regexReplaceAllLiteral "[ab]*" @S "$1")' '(sha1sum @S | trunc 7)' '(adler32sum @S)' '(toJson @A)' '(toRawJson @A)'
    '(toPrettyJson @A)' '(toYaml @A | trimSuffix "\n")' '(print @A @A)' '(printf "%s-%03d-%v-%q" @S @I @A @S)'
    '(urlquery @S)' '(@S | default @S)' '(ternary @S @S @B)' '(or @S @S)' '(and @S @S)' '(split "-" @S)._0')
  I=(0 1 -2 7 '(int $d.big)' '(atoi "12")' '(int (semver "v1.22.3-rc.1").Minor)'
    '(len @S)' '(len @L)' '(len @M)' '(add @I @I)' '(sub @I @I)' '(mul @I 3)' '(div @I 2)' '(mod @I 3)' '(max @I @I)'
    '(min @I @I)' '(add1 @I)' '(int @B)')
  B=(true false '$d.off' '(semverCompare ">=1.2 <2" "v1.10.0")' '(semverCompare "~1.2" "1.2.3-rc.1")'
    '(eq @S @S @S)' '(ne @I @I)' '(lt @I @I)' '(ge @S @S)' '(not @A)' '(empty @A)' '(contains "a" @S)' '(hasPrefix @S @S)'
    '(hasSuffix "c" @S)' '(regexMatch "^\\S+$" @S)' '(has @S @L)' '(hasKey @M "env")' '(all @A @A)' '(any @A @A)'
    '(kindIs "string" @A)' '(eq (index $d "missing") @S)' '(isAbs @S)')
  L=('(list)' '$d.list' '$d.deep.items' '(until 3)' '(untilStep 9 2 -3)'
    '(list @A @A)' '(append @L @A)' '(prepend @L @S)' '(concat (list 1) @L @L)' '(reverse @L)' '(compact @L)' '(uniq @L)'
    '(without @L "b")' '(rest (append @L 1))' '(initial (append @L 1))' '(slice (append @L 1) 1)' '(sortAlpha @L)'
    '(toStrings @L)' '(splitList @S @S)' '(regexSplit " +" (print "x" @S) -1)' '(keys @M | sortAlpha | toStrings)'
    '(pluck "env" @M @M)' '(regexFindAll "[a-z0-9]" (print "x" @S) 2)')
  M=('(dict)' '$d.labels' '$d.deep' '(fromYaml "a: [on, 010, 1.50, 1e3, \"1\"]")'
    '(dict "env" @S "labels" @M)' '(dict "empty" @I "items" @L)' '(pick @M "env" "labels")' '(omit @M "env")'
    '(set (deepCopy @M) "env" @S)' '(unset (deepCopy @M) "env")' '(merge (deepCopy @M) (deepCopy @M))'
    '(mergeOverwrite (deepCopy @M) (deepCopy @M))' '(toJson @M | fromJson)')
  A=('$d.big' '$d.half' '$d.none' '(index $d "missing")' @S @S @S @I @B @L @M '(coalesce @A @A)' '(first @L)' '(last @L)'
    '(get @M "env")' '(dig "labels" "tier" @A @M)' '(default @A @A)')
  # A whole template, which leaves its text in $out.
  T=('{{ $out = toString @A }}' '{{ $out = toJson @A }}' '{{ $out = @S }}'
    '{{ if @A }}{{ $out = @S }}{{ else if @B }}{{ $out = "second" }}{{ else }}{{ $out = @S }}{{ end }}'
    '{{ with @A }}{{ $out = toString . }}{{ else }}{{ $out = "none" }}{{ end }}'
    '{{ range $i, $x := @L }}{{ if eq $i 1 }}{{ continue }}{{ end }}{{ $out = print $out $i $x }}{{ end }}'
    '{{ range $k, $x := @M }}{{ $out = print $out $k (toJson $x) }}{{ if @B }}{{ break }}{{ end }}{{ end }}')
}

# expand TYPE DEPTH
expand() {
  local -n forms=$1
  local text='' rest
  pick "${forms[@]}"
  while (($2 <= 0)) && [[ $REPLY == *@* ]]; do pick "${forms[@]}"; done
  rest=$REPLY
  while [[ $rest == *@* ]]; do
    text+=${rest%%@*}
    rest=${rest#*@}
    expand "${rest:0:1}" $(($2 - 1))
    text+=$REPLY
    rest=${rest:1}
  done
  REPLY=$text$rest
}

read_seeds "${STOWAGE_TEMPLATE_SEEDS:-0..400}"
mkdir -p chart/templates sets
echo '{apiVersion: v2, name: cases, version: 1.0.0}' >chart/Chart.yaml
start='{{ $d := fromJson `'${DATA//$'\n'/}'` }}{{ $out := "" }}'
for seed in "${SEEDS[@]}"; do
  start_from "$seed"
  expand T 4
  echo "$REPLY" >"case-$seed"
  template="$start$REPLY"$'apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: '
  template+='"reg.example/case-'$seed':{{ sha256sum $out }}"'
  printf '%s\n' --- "$template" >>chart/templates/all.yaml
  template=${template//\{\{ /<< }
  template=${template//$'\n'/$'\n'    }
  printf '%s\n' --- 'apiVersion: fluxcd.controlplane.io/v1' 'kind: ResourceSet' "metadata: {name: case-$seed}" \
    'spec:' '  resourcesTemplate: |' "    ${template// \}\}/ >>}" >>sets/all.yaml
done

helm template chart | grep -o 'reg.example/[^"]*' | sort >expected
same "the cases that Helm filled in" "$(wc -l <expected)" "${#SEEDS[@]}"
{ stowage scan sets 2>scan.log || true; } | sort >found
comm -23 expected found | grep -o 'case-[0-9]*' | xargs -r grep -H '' >&2 || true
cmp -s expected found || fail "$(comm -23 expected found | wc -l) templates give another text than in Helm"
pass "${#SEEDS[@]} templates give the same text as in Helm"
