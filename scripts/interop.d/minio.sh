#!/usr/bin/env bash
# A store in a real MinIO.
SERVICE=minio
# shellcheck source=scripts/interop.d/bucket.bash
source "$(dirname "$0")/bucket.bash"

AWS_REGION=eu-north-1 refused 'AWS_REGION' stowage list --store "$bucket"
pass "a wrong region is named"
