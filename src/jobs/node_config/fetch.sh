stop() {
  printf 'error: %s\nhint: %s; nothing was changed\n' "$1" "$2" >&2
  exit 1
}

# fetch_to FILE URL SHA256: downloads and checks a file. The server may redirect to its bucket, which must not get the login.
# shellcheck disable=SC2154 # The rest of the script sets `work` and `settings_folder`.
fetch_to() {
  bucket=$(curl -K "$settings_folder/curlrc" --no-location -fsS -w '%{redirect_url}' -o "$1" "$2")
  if [ -n "$bucket" ]; then
    # The bucket's certificate is from a CA that the system trusts, or else from the server's.
    status=0
    curl -q -fsSL -o "$1" "$bucket" 2>"$work/error" || status=$?
    if [ $status = 60 ] && [ -e "$settings_folder/ca.crt" ]; then
      curl -q -fsSL --cacert "$settings_folder/ca.crt" -o "$1" "$bucket"
    elif [ $status != 0 ]; then
      stop "the server sent $2 on to its bucket: $(cat "$work/error")" "let this node reach the bucket, or serve without --redirect"
    fi
  fi
  [ "$(sha256sum <"$1")" = "$3  -" ] || stop "$2 does not have the SHA-256 $3" "run \`stowage node-config\` again"
}
