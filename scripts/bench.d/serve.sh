#!/usr/bin/env bash
# Manifests and 10 MB blobs from stowage, from distribution, and from nginx on the same files.
# shellcheck source=scripts/bench.d/lib.sh
source "$(dirname "$0")/lib.sh"

ulimit -n 8192
start_stand_in mirror
list_mirror "$NEAR"
quietly stowage download
start_registry distribution
distribution=$PID
quietly crane copy "$NEAR/bench/app1:1" "$REGISTRY/bench/app1:1"
index=$(crane digest "$NEAR/bench/app1:1")
blob=$(crane manifest --platform linux/arm64 "$NEAR/bench/app1:1" | jq -r '.layers[-1].digest')
kill "${PIDS[0]}"
start_files nginx store/blobs/sha256
start_serve tls --tls auto --state state
tls_url=$SERVE_URL
start_serve serve
serve=$PID

# compare WHAT CONNECTIONS PATH DIGEST
compare() {
  local theirs static
  load "$1: distribution" "$2" "http://$REGISTRY/v2/bench/app1/$3"
  theirs=$RATE
  load "$1: nginx" "$2" "$FILES/${4#sha256:}"
  static=$RATE
  load "$1: stowage with TLS" "$2" "$tls_url/v2/bench/app1/$3"
  load "$1: stowage" "$2" "$SERVE_URL/v2/bench/app1/$3"
  row "$1: times distribution, times nginx" "$(ratio "$RATE" "$theirs"), $(ratio "$RATE" "$static")"
}

compare "manifests, 64 connections" 64 manifests/1 "$index"
compare "10 MB blobs, 16 connections" 16 "blobs/$blob" "$blob"
RUNS=1
load "10 MB blobs, 64 connections: distribution" 64 "http://$REGISTRY/v2/bench/app1/blobs/$blob"
load "10 MB blobs, 64 connections: stowage" 64 "$SERVE_URL/v2/bench/app1/blobs/$blob"
row "memory at 64 connections: distribution, stowage" "$(peak_of "$distribution") MB, $(peak_of "$serve") MB"
load "10 MB blobs, 1,000 connections: stowage" 1000 "$SERVE_URL/v2/bench/app1/blobs/$blob"
row "memory at 1,000 connections: stowage" "$(peak_of "$serve") MB"
