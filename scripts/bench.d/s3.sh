#!/usr/bin/env bash
# Manifests and 10 MB blobs from stowage and from distribution, both on one SeaweedFS.
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/bench.d/lib.sh
source "$here/lib.sh"
# shellcheck source=scripts/interop.d/s3-services.bash
source "$here/../interop.d/s3-services.bash"

ulimit -n 8192
start_seaweed
start_stand_in mirror
stand_in=$PID
list_mirror "$NEAR"
export STOWAGE_STORE=s3://mirror/stowage
RUNS=1 BESIDE='' measure "download of 740 MB into the bucket" : "$STOWAGE" download

port=$(free_port)
cat >distribution.yml <<YAML
version: 0.1
log: {level: error, accesslog: {disabled: true}}
http: {addr: "127.0.0.1:$port"}
storage:
  redirect: {disable: true}
  s3: {region: us-east-1, regionendpoint: "$AWS_ENDPOINT_URL", bucket: mirror, rootdirectory: /distribution, secure: false,
    accesskey: $AWS_ACCESS_KEY_ID, secretkey: $AWS_SECRET_ACCESS_KEY}
YAML
background distribution docker-registry serve distribution.yml
distribution=$PID
eventually listening "$port"
quietly crane copy "$NEAR/bench/app1:1" "127.0.0.1:$port/bench/app1:1"
blob=$(crane manifest --platform linux/arm64 "$NEAR/bench/app1:1" | jq -r '.layers[-1].digest')
kill "$stand_in"
start_serve serve
serve=$PID

# compare WHAT PATH
compare() {
  local theirs
  load "$1: distribution" 64 "http://127.0.0.1:$port/v2/bench/app1/$2"
  theirs=$RATE
  load "$1: stowage" 64 "$SERVE_URL/v2/bench/app1/$2"
  row "$1: times distribution" "$(ratio "$RATE" "$theirs")"
}

compare "manifests, 64 connections" manifests/1
compare "10 MB blobs, 64 connections" "blobs/$blob"
row "memory: distribution, stowage" "$(peak_of "$distribution") MB, $(peak_of "$serve") MB"

# What docs/deploy.md sizes a site with.
start_serve serve --tls auto --state state
load "with TLS: manifests, 64 connections" 64 "$SERVE_URL/v2/bench/app1/manifests/1"
load "with TLS: 10 MB blobs, 64 connections" 64 "$SERVE_URL/v2/bench/app1/blobs/$blob"
RUNS=1 SPAN=60 load "with TLS: 10 MB blobs, 1,000 connections" 1000 "$SERVE_URL/v2/bench/app1/blobs/$blob"
row "  memory" "$(peak_of "$PID") MB"
start_serve serve --tls auto --state state --redirect
load "with TLS: redirects, 64 connections" 64 "$SERVE_URL/v2/bench/app1/blobs/$blob"
# Much of this time goes on wrk's handshakes.
RUNS=1 SPAN=60 load "with TLS: redirects, 5,000 connections" 5000 "$SERVE_URL/v2/bench/app1/blobs/$blob"
row "  memory" "$(peak_of "$PID") MB"
