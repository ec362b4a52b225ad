#!/bin/sh
# Stands in for `helm template`. It prints the chart's templates, with @TAG@ as the last `tag` among the values.
echo "$*" >>"$HOME/helm.log"
take() {
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in 'tag: '* | '"tag": '*) tag=${line#*: } tag=${tag#\"} tag=${tag%\"} ;; esac
  done <"$1"
}
for chart; do :; done
take "$chart/values.yaml"
for word; do
  case $word in
    --values=*) take "${word#*=}" ;;
    --set*=tag=*) tag=${word##*=} ;;
  esac
done
case $tag in
  fail) echo "Error: execution error at (web/templates/pod.yaml:3:9): no such tag" >&2 && exit 1 ;;
  hang) while :; do :; done ;;
esac
for template in "$chart"/templates/* "$chart"/charts/*/templates/*; do
  [ -f "$template" ] || continue
  echo ---
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in *@TAG@*) line=${line%%@TAG@*}$tag${line#*@TAG@} ;; esac
    printf '%s\n' "$line"
  done <"$template"
done
