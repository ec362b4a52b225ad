# Cilium, a pod network.

components:
  cilium:
    depends_on: [containerd]
    vars:
      version: 1.20.0
    # The chart names each image by its digest, and dictates the versions that are held.
    images:
      - quay.io/cilium/cilium:v${version}@sha256:383968cd5e8873f7976fa76aa6196045643558f4cc9518a207b9335cb24a0e93
      - quay.io/cilium/operator-generic:v${version}@sha256:80744a8cc7c91c2f9e6347629406844eb35d79b30a732c6d41c15b17232a74f3
      - ref: quay.io/cilium/cilium-envoy:v1.37.5-1782911245-7cffc778c923f68a77954a53b1a98d6b5353f004@sha256:583057dd4f7d54cd41efff3c413aa0b148ac201f522e2c3336851fa89c78b039
        hold: true
      # Hubble's relay and page, and the job that makes their certificates.
      - quay.io/cilium/hubble-relay:v${version}@sha256:2ca16981c7eb98df0ba9c9d18896bb9ca628b5cbd40dc9801339f4741f91ee94
      - ref: quay.io/cilium/hubble-ui:v0.13.5@sha256:f7d514fc54d784ed6df9d58cf0e97648b143f92b766dd1780ed3fc845bd4c516
        hold: true
      - ref: quay.io/cilium/hubble-ui-backend:v0.13.5@sha256:fac0c300ae119274edca11fd89b1ad23c788792d8bc4ea2ba631c709e8d3c688
        hold: true
      - ref: quay.io/cilium/certgen:v0.4.8@sha256:e65f1d15a0ffaf2df32797c8ad1c797fc64dad11c274cd96a2eafa89d712cdc3
        hold: true
    charts:
      - {repo: "https://helm.cilium.io", name: cilium, version: "${version}"}
    files:
      - url: https://github.com/cilium/cilium-cli/releases/download/v0.19.7/cilium-linux-${arch}.tar.gz
        sha256:
          amd64: cd15e0983bf0acc7946cd05d453d1e58376ea92dec2642e745212df2b07d8852
          arm64: 9482937f14061fb239f2dbb2f97f4103de1b101f5d5defbff319f294f9bd540f

operators:
  # It may manage DaemonSets only for the sake of ztunnel, whose own DaemonSet is in the chart.
  - image: quay.io/cilium/operator-generic
    semver: "~1.20"
    starts: []
