# shellcheck shell=bash
# A SeaweedFS of our own, with the bucket `mirror`.

# start_seaweed: starts it, or starts it again on the same data. Sets $SEAWEED (its id), and exports the AWS_* variables.
start_seaweed() {
  local name port
  if [[ -z ${SEAWEED:-} ]]; then
    unset "${!AWS_@}"
    export AWS_ACCESS_KEY_ID=stowage AWS_SECRET_ACCESS_KEY=not-a-secret
    mkdir "$WORK/seaweed"
    jq -n '{identities: [{name: "stowage", actions: ["Admin", "Read", "Write", "List"],
      credentials: [{accessKey: env.AWS_ACCESS_KEY_ID, secretKey: env.AWS_SECRET_ACCESS_KEY}]}]}' >"$WORK/seaweed.json"
    SEAWEED_PORTS=()
    for name in {master,volume,filer,s3}.port.grpc {master,volume,filer,s3}.port; do
      while port=$(free_port) && [[ ${SEAWEED_PORTS[*]} == *"$port"* ]]; do :; done
      SEAWEED_PORTS+=("-$name=$port")
    done
    export AWS_ENDPOINT_URL=http://127.0.0.1:$port
  fi
  background seaweed weed server -ip=127.0.0.1 -dir="$WORK/seaweed" -s3 -s3.config="$WORK/seaweed.json" -s3.port.iceberg=0 \
    -master.telemetry=false -master.volumeSizeLimitMB=512 -volume.max=64 -volume.preStopSeconds=0 "${SEAWEED_PORTS[@]}"
  SEAWEED=$PID
  eventually has_bucket
}

has_bucket() { s3 '' -I || s3 '' -X PUT; s3 /ready -X PUT -d 1; }

# s3 PATH CURL-ARGUMENT...: a signed request for a path in the bucket.
s3() {
  curl -fsS --max-time 20 --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$AWS_ENDPOINT_URL/mirror$1" "${@:2}"
}
