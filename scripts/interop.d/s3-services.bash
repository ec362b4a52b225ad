# shellcheck shell=bash
# S3 services of our own, each with the bucket `mirror`.

# start_seaweed, start_minio: start it, or start it again on the same data. They set $SERVICE_ID (its process),
# and export the AWS_* variables.
start_seaweed() {
  local name port
  if [[ -z ${SERVICE_ID:-} ]]; then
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
  SERVICE_ID=$PID
  eventually has_bucket
}

start_minio() {
  if [[ -z ${SERVICE_ID:-} ]]; then
    unset "${!AWS_@}"
    export AWS_ACCESS_KEY_ID=stowage AWS_SECRET_ACCESS_KEY=not-a-secret
    AWS_ENDPOINT_URL=http://127.0.0.1:$(free_port)
    export AWS_ENDPOINT_URL
  fi
  background minio env MINIO_UPDATE=off MINIO_BROWSER=off MINIO_SITE_REGION=us-east-1 \
    MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" \
    minio server --address "${AWS_ENDPOINT_URL#*://}" "$WORK/minio"
  SERVICE_ID=$PID
  eventually has_bucket
}

has_bucket() { s3 '' -I || s3 '' -X PUT; s3 /ready -X PUT -d 1; }

# s3 PATH CURL-ARGUMENT...: a signed request for a path in the bucket.
s3() { s3_at "/mirror$1" "${@:2}"; }

# s3_at PATH CURL-ARGUMENT...: a signed request for any path.
s3_at() {
  curl -fsS --max-time 20 --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$AWS_ENDPOINT_URL$1" "${@:2}"
}
