#!/bin/sh
# Puts the files of this tree on a node, and overwrites none that is the node's own. Run it as root:
#
#   tar -C node -c . | ssh root@NODE 'tree=$(mktemp -d) && tar -C "$tree" -x && sh "$tree/etc/stowage/apply.sh"'
#
# Where the node has settings of its own, the node's `stowage` merges them. Without one, this names those files
# and changes nothing. An argument names a root other than /.
set -eu
umask 022
tree=$(cd "$(dirname "$0")/../.." && pwd -P)
root=$(cd "${1:-/}" && pwd -P)
if [ "$tree" = "$root" ]; then
  echo "error: this tree was unpacked over the node; run \`stowage node-config --root /\` here" >&2
  exit 2
fi
root=${root%/}
# The ledger has a line for each file that stowage wrote: its SHA-256, `whole` or `merged`, and its path.
ledger=$root/etc/stowage/written
config=/etc/containerd/config.toml
spare=/etc/containerd/stowage.toml
note=/etc/stowage/node.json
work=$(mktemp -d)

# A copy in a folder from mktemp goes at the end, with the logins in it. Any other tree is someone's original.
trap 'rm -rf "$work"' EXIT
if [ "$(dirname "$tree")" = "$(cd "$work/.." && pwd -P)" ] && basename "$tree" | grep -q '^tmp\.'; then
  chmod 700 "$tree"
  trap 'rm -rf "$work" "$tree"' EXIT
fi
trap 'exit 1' HUP INT PIPE TERM

digest() { sha256sum <"$1" | cut -d ' ' -f 1; }

# source_of PATH: the tree's file for PATH. containerd's spare configuration is for a node that has none.
source_of() {
  if [ "$1" = $config ] && [ ! -e "$tree$config" ]; then
    echo "$tree$spare"
  elif [ "$1" = $note ] && [ -s "$work/note" ]; then
    echo "$work/note"
  else
    echo "$tree$1"
  fi
}

# merge_notes: prints the tree's note with the programs that only the node's note has, and with their choices.
# Otherwise `--check` would pass them over. It prints nothing if there are none. Both are in stowage's own layout.
merge_notes() {
  awk '
    /^  "/ { part = $1 }
    /^  "url":/ { url[in_tree] = $0 }
    /^  "ca":/ { ca = $0 }
    /^    "/ {
      name = $1
      sub(/,$/, "", name)
      if (!(name in text)) names[++count] = name
      text[name] = ""
      is_choice[name] = part ~ /choices/
      is_new[name] = in_tree
    }
    /^    / { text[name] = text[name] "\n" $0 }
    END {
      for (number = 1; number <= count; number++) {
        name = names[number]
        sub(/,$/, "", text[name])
        if (!is_choice[name]) programs = programs "," text[name]
        if (!is_choice[name] && !is_new[name]) has_others = 1
        is_former_user = name ~ /^"username"/ && !is_new[name] && url[0] != url[1]
        if (is_choice[name] && !is_former_user) choices = choices "," text[name]
      }
      layout = "{\n%s\n  \"programs\": [%s\n  ],\n  \"choices\": {%s\n  },\n%s\n}\n"
      if (has_others) printf layout, url[1], substr(programs, 2), substr(choices, 2), ca
    }
  ' in_tree=0 "$root$note" in_tree=1 "$tree$note"
}

# is_unchanged PATH: all of the node's file is stowage's, and nobody has changed it.
is_unchanged() {
  [ -f "$root$1" ] && grep -qsxF "$(digest "$root$1") whole $1" "$ledger"
}

# is_replaceable PATH: the node's file may go, if need be after a backup.
is_replaceable() {
  [ -f "$root$1" ] || return 1
  if is_unchanged "$1" || [ "$1" = $note ]; then return 0; fi
  if [ "$1" = $config ]; then
    cmp -s "$root$config" "$root$spare.installed"
    return
  fi
  # Releases before 0.3.0 kept no ledger, so their files are known by name or by first line.
  if [ -f "$ledger" ] && cut -d ' ' -f 3- "$ledger" | grep -qxF "$1"; then return 1; fi
  case $1 in /etc/stowage/*) return 0 ;; esac
  case ${1##*/} in *stowage*) return 0 ;; esac
  head -n 1 "$root$1" | grep -q '^# Written by .stowage node-config'
}

# back_up PATH
back_up() {
  first=$root/etc/stowage/backups$1
  mkdir -p "$(dirname "$first")"
  chmod 700 "$root/etc/stowage/backups"
  backup=$first
  number=1
  while [ -e "$backup" ]; do
    number=$((number + 1))
    backup=$first.$number
  done
  cp -p "$root$1" "$backup"
  echo "note: what $1 held is kept in $backup" >&2
}

# put SOURCE PATH: a symbolic link stays, and so do the owner and the mode, unless the file has a password.
put() {
  place=$root$2
  if [ -e "$place" ]; then place=$(readlink -f "$place"); fi
  mkdir -p "$(dirname "$place")"
  new=$(mktemp "$(dirname "$place")/.tmp-XXXXXX")
  if [ -e "$place" ]; then cp -p "$place" "$new"; else chmod 644 "$new"; fi
  if [ -n "$(find "$1" ! -perm -044)" ]; then chmod 600 "$new"; fi
  cat "$1" >"$new"
  mv "$new" "$place"
}

# watch OURS PATTERN FILE…: if the tree has OURS, a line of the node's that matches may cancel it.
watch() {
  [ -e "$tree$1" ] || return 0
  pattern=$2
  shift 2
  for file; do
    path=${file#"$root"}
    if [ -f "$file" ] && [ ! -e "$tree$path" ] && grep -v '^[[:space:]]*#' "$file" | grep -Eiq "$pattern"; then
      echo "$path"
    fi
  done
}

# watch_service OURS PATTERN NAME: like `watch`, for all that the services whose names start with NAME are started with.
watch_service() {
  watch "$1" 'https?_proxy' "$root"/etc/systemd/system.conf "$root"/etc/systemd/system.conf.d/*.conf
  for folder in /etc /run /usr/local/lib /usr/lib /lib; do
    units=$root$folder/systemd/system
    for unit in "$units/$3"*.service "$units/$3"*.service.d/*.conf "$units"/service.d/*.conf; do
      [ -f "$unit" ] || continue
      watch "$1" "$2" "$unit"
      service=${unit#"$units"/}
      sed -n 's/^[[:space:]]*EnvironmentFile *= *-*\([^[:space:]]*\).*/\1/p' "$unit" |
        awk -v service="${service%%.service*}" '{ gsub(/%[Np]/, service); print }' |
        while IFS= read -r variables; do watch "$1" "$2" "$root$variables"; done
    done
  done
}

if [ -f "$root$note" ]; then merge_notes >"$work/note"; fi
for top in etc opt root usr var; do
  if [ -d "$tree/$top" ]; then (cd "$tree" && find $top -type f); fi
done | sed 's|^|/|' | grep -Ev '^/etc/stowage/(apply\.sh|password|urls|written|backups/.*)$' >"$work/paths"
if [ -e "$tree$spare" ] && [ ! -e "$tree$config" ]; then echo $config >>"$work/paths"; fi

# These patterns must match each setting that a hook of `node-config` refuses or mends. The tests give both the same nodes.
{
  while IFS= read -r path; do
    if [ ! -e "$root$path" ] && [ ! -L "$root$path" ]; then continue; fi
    cmp -s "$(source_of "$path")" "$root$path" || is_replaceable "$path" || echo "$path"
  done <"$work/paths"
  containers=/etc/containers/registries.conf.d/50-stowage.conf
  watch /etc/containerd/certs.d 'plugins' "$root"/etc/containerd/conf.d/*.toml
  watch_service /etc/containerd/certs.d '(-config|containerd( .*)? -c|^[[:space:]]*-c|="?-c)[ =]|https?_proxy' containerd
  if [ -d "$tree/etc/containerd/certs.d" ] && [ -d "$root/etc/containerd/certs.d" ]; then
    # Such as Spegel's files, and a registry's folder under another spelling.
    find "$root/etc/containerd/certs.d/" ! -type d -o -name _backup | while IFS= read -r file; do
      path=${file#"$root"}
      [ -e "$tree$path" ] || is_replaceable "$path" || echo "$path"
    done
  fi
  watch $containers '\[ *"?registr(y|ies)|credential-helpers' "$root"/etc/containers/registries.conf \
    "$root"/etc/containers/registries.conf.d/*.conf "$root"/root/.config/containers/registries.conf.d/*.conf
  watch $containers '.' "$root"/root/.config/containers/registries.conf
  watch $containers 'auth' "$root"/run/containers/0/auth.json "$root"/run/user/0/containers/auth.json
  watch /etc/stowage/gitconfig 'insteadof|proxy|ssl' "$root"/root/.gitconfig "$root"/root/.config/git/config
  watch_service /etc/crio 'pause.image|auth.file|config.dir|[-_]config[ =]|(crio( .*)? |^[[:space:]]*|="?)-[cd][ =]|https?_proxy' crio
  watch /etc/crio 'pause_image|auth_file' "$root"/etc/crio/crio.conf.d/* "$root"/etc/crio/crio.conf.d/*/*
  watch /etc/crio 'auth_file *= *.[^"]' "$root"/etc/crio/crio.conf
  watch_service /etc/docker 'registry-mirror|insecure-registr|config-file|https?.proxy' docker
  flags="registry|[-_](image|config|docker|endpoint|cni|ingress)|data.dir|cloud.provider|https?_proxy"
  for name in k3s rke2; do
    embedded=$root/var/lib/rancher/$name/agent/etc/containerd
    watch /etc/rancher/$name '.' "$root"/etc/rancher/$name/config.yaml "$root"/etc/rancher/$name/config.yaml.d/* \
      "$embedded"/*.tmpl
    watch_service /etc/rancher/$name "$flags|(server |agent |')-[cd][ =']" $name
    watch /etc/rancher/$name 'config_path|mirrors' "$embedded"/*.toml.d/*.toml
    for hosts in "$embedded"/certs.d/*; do
      grep -qs '^# File generated by ' "$hosts/hosts.toml" || watch /etc/rancher/$name '.' "$hosts"/*
    done
  done
  watch /etc/apt 'proxy|sourceparts' "$root"/etc/apt/apt.conf "$root"/etc/apt/apt.conf.d/*
  watch /etc/yum.repos.d '^[[:space:]]*(proxy|reposdir)' "$root"/etc/dnf/dnf.conf
  watch /etc/pip.conf 'index|cert|proxy|offline' "$root"/root/.config/pip/pip.conf "$root"/root/.pip/pip.conf \
    "$root"/usr/pip.conf "$root"/usr/local/pip.conf "$root"/etc/xdg/pip/pip.conf "$root"/root/.config/uv/uv.toml
  if [ -e "$tree/etc/pip.conf" ] && [ -e "$root/etc/xdg/uv/uv.toml" ]; then echo /etc/xdg/uv/uv.toml; fi
} >"$work/own"

if [ -s "$work/own" ]; then
  if command -v stowage >/dev/null; then
    if [ -f "$tree/etc/stowage/password" ]; then
      STOWAGE_PASSWORD=$(cat "$tree/etc/stowage/password")
      export STOWAGE_PASSWORD
    fi
    stowage node-config --choices "$tree$note" --root "${root:-/}" && exit
  fi
  echo "error: nothing was installed, since the node has settings of its own in:" >&2
  sort -u "$work/own" | sed 's/^/  /' >&2
  echo "hint: with \`stowage\` in this node's PATH and the server running, the same command merges them" >&2
  exit 1
fi

mkdir -p "$root/etc/stowage"
(umask 077 && touch "$ledger")
cp "$ledger" "$work/ledger"
while IFS= read -r path; do
  source=$(source_of "$path")
  if ! cmp -s "$source" "$root$path"; then
    if [ -e "$root$path" ] && ! is_unchanged "$path"; then back_up "$path"; fi
    put "$source" "$path"
    echo "wrote $path"
  fi
  if [ "$path" = $config ] && [ "$source" = "$tree$spare" ]; then put "$source" $spare.installed; fi
  awk -v path="$path" 'substr($0, length($1 $2) + 3) != path' "$work/ledger" >"$work/next"
  echo "$(digest "$root$path") whole $path" | cat "$work/next" - >"$work/ledger"
  cat "$work/ledger" >"$ledger"
done <"$work/paths"

# A hosts.toml of an earlier tree must not send containerd to the server's former URL.
url=$(sed -n 's/^  "url": "\(.*\)",$/\1/p' "$tree$note")
if [ -d "$tree/etc/containerd/certs.d" ]; then
  for file in "$root"/etc/containerd/certs.d/*/hosts.toml; do
    if is_unchanged "${file#"$root"}" && ! grep -qF "\"$url\"" "$file"; then rm "$file"; fi
  done
fi
grep -qsxF "$url" "$root/etc/stowage/urls" || echo "$url" >>"$root/etc/stowage/urls"
echo "note: restart the programs whose files have changed" >&2
