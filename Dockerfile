# docker buildx build --platform linux/amd64,linux/arm64 -t localhost/stowage:0.3.0 .
# The other architecture is cross-compiled, so nothing is emulated.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
ARG BUILDARCH
ARG TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
RUN set -eu; \
    case "$TARGETARCH" in \
      amd64) machine=x86_64 ;; \
      arm64) machine=aarch64 ;; \
      *) echo "no build for $TARGETARCH" >&2; exit 1 ;; \
    esac; \
    target=$machine-unknown-linux-gnu; \
    rustup target add "$target"; \
    RUSTFLAGS="-C target-feature=+crt-static -C linker=$machine-linux-gnu-gcc" \
      cargo build --release --locked --target "$target"; \
    install -D "target/$target/release/stowage" /image/usr/local/bin/stowage; \
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt; \
    install -D -m 644 LICENSE /image/LICENSE; \
    install -d /owned/store /owned/state /owned/work /owned/tmp

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /owned/ /
USER 65532:65532
ENV STOWAGE_STORE=/store
WORKDIR /work
EXPOSE 5000
ENTRYPOINT ["/usr/local/bin/stowage"]
CMD ["serve"]
