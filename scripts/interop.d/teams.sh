#!/usr/bin/env bash
# Two teams and a node share one `serve --access`, through Podman, Helm and containerd.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

start_registry upstream
make_image "$REGISTRY/docker.io/library/base:1" oci
make_image "$REGISTRY/quay.io/vendor/tool:1" docker
printf '%s\n' base:1 quay.io/vendor/tool:1 >list.txt
quietly stowage download -r list.txt --mirror "*=$REGISTRY"

for user in node a b; do htpasswd -Bbn "$user" "secret-$user"; done >users
cat >access.yml <<'YAML'
users:
  node: {read: ["*"]}
  a:
    read: ["docker.io/*", "quay.io/vendor/*", "team-a/*", "charts/a-*"]
    write: ["team-a/*", "charts/a-*"]
    delete: ["team-a/*"]
  b:
    read: ["docker.io/*", "team-b/*", "charts/b-*"]
    write: ["team-b/*", "charts/b-*"]
immutable: ["*:v*"]
YAML
start_serve serve --tls auto --state state --htpasswd users --access access.yml --allow-push
export SSL_CERT_FILE=$WORK/state/ca.crt
host=$SERVE

# as USER COMMAND...: runs a client with that user's logins and Helm repositories.
as() {
  local home=$WORK/$1
  shift
  mkdir -p "$home"
  REGISTRY_AUTH_FILE=$home/auth.json HELM_CONFIG_HOME=$home HELM_CACHE_HOME=$home/cache "$@"
}
for user in node a b; do
  quietly as "$user" podman login -u "$user" -p "secret-$user" "$host"
  quietly as "$user" helm registry login -u "$user" -p "secret-$user" "$host"
done

base=$host/docker.io/library/base:1
tool=$host/quay.io/vendor/tool:1
quietly as b podman pull "$base"
refused 'no repository' as b podman pull "$tool"
refused 'no repository' as b podman pull "$host/vendor/tool:1"
quietly as a podman pull "$tool"
quietly as a podman push "$tool" "$host/team-a/app:v1"
quietly as a podman push "$tool" "$host/team-a/app:dev"
quietly as b podman push "$base" "$host/team-b/app:v1"
refused 'b may not write to team-a/app' as b podman push "$base" "$host/team-a/app:dev"
refused 'node may not write to team-a/app' as node podman push "$base" "$host/team-a/app:dev"
refused 'no repository' as b podman pull "$host/team-a/app:v1"
refused immutable as a podman push "$base" "$host/team-a/app:v1"
quietly as a podman push "$base" "$host/team-a/app:dev"
same "what b's search finds" "$(as b podman search --format '{{.Name}}' "$host/team")" "$host/localhost/team-b/app"
pass "Podman: each team pushes and pulls its own, the node's password writes nothing, and v1 does not move"

refused 'b may not delete' as b skopeo delete "docker://$host/team-b/app:v1"
refused 'node may not delete' as node skopeo delete "docker://$host/team-a/app:dev"
quietly as a skopeo delete "docker://$host/team-a/app:dev"
pass "skopeo: only who has the right deletes"

for user in a b; do
  quietly helm create "$user-web"
  quietly helm package "$user-web"
  quietly as "$user" helm push "$user-web-0.1.0.tgz" "oci://$host/charts"
done
refused 'b may not write to charts/a-web' as b helm push a-web-0.1.0.tgz "oci://$host/charts"
refused 'not found' as b helm pull "oci://$host/charts/a-web" --version 0.1.0 -d b
for user in node a b; do
  quietly as "$user" helm repo add site "$SERVE_URL/charts" --username "$user" --password "secret-$user"
done
charts_of() { as "$1" helm search repo site/ | awk 'NR > 1 { print $1 }' | xargs; }
same "a's charts" "$(charts_of a)" site/a-web
same "b's charts" "$(charts_of b)" site/b-web
same "the node's charts" "$(charts_of node)" "site/a-web site/b-web"
quietly as node helm pull site/a-web -d node
quietly cmp a-web-0.1.0.tgz node/a-web-0.1.0.tgz
pass "Helm: each team pushes and finds its own chart, and the node finds both"

start_containerd
quietly stowage node-config --url "$SERVE_URL" --state state --username node --password-stdin --root root \
  --for containerd <<<secret-node
# The files name the CA by its place on a node.
sed -i "s|\"/etc/|\"$WORK/root/etc/|" root/etc/containerd/certs.d/*/hosts.toml
hosts=(--hosts-dir "$WORK/root/etc/containerd/certs.d")
for image in quay.io/vendor/tool:1 "$host/team-a/app:v1" "$host/team-b/app:v1"; do
  quietly ctr images pull "${hosts[@]}" "$image"
done
quietly ctr images tag "$host/team-b/app:v1" "$host/team-a/app:dev" "$host/team-b/app:dev"
refused 403 ctr images push "${hosts[@]}" "$host/team-a/app:dev"
# Without a hosts.toml, ctr speaks plain HTTP to a loopback address.
mkdir -p "b/certs.d/$host"
cat >"b/certs.d/$host/hosts.toml" <<TOML
server = "$SERVE_URL"
[host."$SERVE_URL"]
ca = "$SSL_CERT_FILE"
TOML
team_b=(--hosts-dir "$WORK/b/certs.d" --user b:secret-b)
quietly ctr images push "${team_b[@]}" "$host/team-b/app:dev"
refused 403 ctr images push "${team_b[@]}" "$host/team-a/app:dev"
refused 'not found' ctr images pull "${team_b[@]}" "$host/team-a/app:v1"
pass "containerd: the node pulls both teams' images and pushes nothing; a team pushes only its own"

sed -i '/^b:/d' users
htpasswd -bn new not-bcrypt >>users
eventually grep -q 'only users with a sound line' serve.log
refused 'wrong user name or password' as b podman pull "$host/team-b/app:v1"
quietly as node podman pull "$host/team-b/app:v1"
pass "a removed user is out although another line is bad, and the node still pulls"
