#!/usr/bin/env bash
# For random Python locks, preflight is green exactly when real pip and real uv install them from the mirror.
# STOWAGE_WHEEL_SEEDS=0..300 runs other seeds.
# shellcheck source=scripts/interop.d/lib.sh
source "$(dirname "$0")/lib.sh"

summary=$(/usr/bin/python3 -B "$REPO/scripts/interop.d/wheel-locks.py" "${STOWAGE_WHEEL_SEEDS:-0..20}")
pass "$summary"
