#!/usr/bin/env bash
# A store in a real SeaweedFS.
SERVICE=seaweed
# shellcheck source=scripts/interop.d/bucket.bash
source "$(dirname "$0")/bucket.bash"
