# What most clusters add.

components:
  metrics-server:
    depends_on: [kubernetes]
    vars:
      version: v0.8.1
    images:
      - registry.k8s.io/metrics-server/metrics-server:${version}
    manifests:
      - https://github.com/kubernetes-sigs/metrics-server/releases/download/${version}/components.yaml

  cert-manager:
    depends_on: [kubernetes]
    vars:
      version: v1.21.1
    images:
      - quay.io/jetstack/cert-manager-controller:${version}
      - quay.io/jetstack/cert-manager-cainjector:${version}
      - quay.io/jetstack/cert-manager-webhook:${version}
      - quay.io/jetstack/cert-manager-startupapicheck:${version} # the chart's hook
      - quay.io/jetstack/cert-manager-acmesolver:${version} # the controller starts it
    charts:
      - {repo: "https://charts.jetstack.io", name: cert-manager, version: "${version}"}
    manifests:
      # The chart leaves these out unless it has `crds.enabled=true`.
      - https://github.com/cert-manager/cert-manager/releases/download/${version}/cert-manager.crds.yaml

  metallb:
    depends_on: [kubernetes]
    vars:
      version: v0.13.9
    images:
      - quay.io/metallb/controller:${version}
      - quay.io/metallb/speaker:${version}
    manifests:
      - https://raw.githubusercontent.com/metallb/metallb/${version}/config/manifests/metallb-native.yaml

  haproxy:
    depends_on: [containerd]
    images:
      - haproxy:3.2.19-alpine

  registry:
    depends_on: [containerd]
    images:
      # Docker Hub has rebuilt this tag under the same name.
      - ref: registry:2.8.0
        allow_mismatch: true
