#!/usr/bin/env bash
# Wheels cross the gap, and real pip and uv install them from the index.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=scripts/interop.d/wheel.bash
source "$REPO/scripts/interop.d/wheel.bash"

mkdir upstream requirements
start_files files upstream
{
  printf '%s\n' 'lock-version = "1.0"' 'created-by = "a script"'
  REQUIRES=fast.lib package site-tool 1.0 py3-none-any
  package fast-lib 2.0+local cp39-abi3-{manylinux2014_x86_64,manylinux2014_aarch64,win_amd64}
} >requirements/pylock.toml
echo 'components: {tools: {wheels: [{lock: pylock.toml, python: ["3.11"]}]}}' >requirements/tools.yml
quietly stowage download
quietly stowage export -o all.tar
quietly stowage import all.tar --store far
kill "$PID"
htpasswd -Bbn ann 'p@ss:%41/#' >users
start_serve serve --store far --tls auto --state state --htpasswd users
quietly env STOWAGE_PASSWORD='p@ss:%41/#' "$STOWAGE" node-config --url "$SERVE_URL" --store far --state state --username ann --for pip --root node
sed -i "s|/etc/stowage|$WORK/node&|" node/etc/pip.conf

clean=(env -i "HOME=$HOME" "PATH=$PATH" "PIP_CONFIG_FILE=$WORK/node/etc/pip.conf" "UV_CONFIG_FILE=$WORK/node/etc/uv/uv.toml")
uv() { quietly "${clean[@]}" "SSL_CERT_FILE=$WORK/node/etc/stowage/ca.crt" uv pip install --python /usr/bin/python3 --no-cache "$@"; }
installed() { same "what $1 installed" "$(cat "$1"/{site_tool,fast_lib}.py | cut -d "'" -f 2 | xargs)" "py3-none-any cp39-abi3-manylinux2014_$2"; }
for machine in x86_64 aarch64; do
  quietly "${clean[@]}" /usr/bin/python3 -m pip install --target "pip-$machine" --platform "manylinux2014_$machine" --only-binary :all: Site_Tool
  installed "pip-$machine" "$machine"
  uv --target "uv-$machine" --python-platform "$machine-manylinux2014" site-tool
  installed "uv-$machine" "$machine"
done
pass "pip and uv resolve and install each architecture's wheels, over TLS with a password"

sed "s|url = \"http://|url = \"$SERVE_URL/pypi/files/|" requirements/pylock.toml >pylock.toml
uv --target locked -r pylock.toml
installed locked x86_64
pass "uv installs the lock itself, with the mirror in front of its URLs"
