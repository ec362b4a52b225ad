# Pod networks. A cluster needs one of calico, canal and flannel, or else cilium.

components:
  calico:
    depends_on: [containerd]
    vars:
      version: v3.31.7
    images:
      - ref: quay.io/calico/cni:${version}
        alternates: ["docker.io/calico/cni:${version}"]
      - ref: quay.io/calico/node:${version}
        alternates: ["docker.io/calico/node:${version}"]
      - ref: quay.io/calico/kube-controllers:${version}
        alternates: ["docker.io/calico/kube-controllers:${version}"]
      - ref: quay.io/calico/typha:${version}
        alternates: ["docker.io/calico/typha:${version}"]
    # Apply one of these. Each has the CRDs.
    manifests:
      - https://raw.githubusercontent.com/projectcalico/calico/${version}/manifests/calico.yaml
      - https://raw.githubusercontent.com/projectcalico/calico/${version}/manifests/calico-typha.yaml
    files:
      # Kubespray asks for the alternate, under which the file is served too.
      - url: https://raw.githubusercontent.com/projectcalico/calico/${version}/manifests/crds.yaml
        alternates: ["https://github.com/projectcalico/calico/raw/${version}/manifests/crds.yaml"]
      - url: https://github.com/projectcalico/calico/releases/download/${version}/calicoctl-linux-${arch}
        sha256:
          amd64: 1b91928adc39861ba5e04d8d15c4ce489731269b07a8e7444c0fdf677f041113
          arm64: d7adff41398cb77b97451bf238022376382725ff231228f78b3ebc35d9fb9fda

  canal:
    depends_on: [calico]
    images:
      - ref: docker.io/flannel/flannel:v0.24.4
        hold: true # the manifest dictates it
    manifests:
      - https://raw.githubusercontent.com/projectcalico/calico/v3.31.7/manifests/canal.yaml

  flannel:
    depends_on: [containerd]
    vars:
      version: v0.28.4
    images:
      - ref: ghcr.io/flannel-io/flannel:${version}
        alternates: ["docker.io/flannel/flannel:${version}"]
      - ref: ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel1
        hold: true # the manifest dictates it
        alternates: [docker.io/flannel/flannel-cni-plugin:v1.9.1-flannel1]
    manifests:
      - https://raw.githubusercontent.com/flannel-io/flannel/${version}/Documentation/kube-flannel.yml
