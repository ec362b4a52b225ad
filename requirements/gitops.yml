# The tools that deploy from Git. What they deploy goes under `manifests:` in a component of your own.

components:
  flux:
    depends_on: [kubernetes]
    vars:
      version: 2.9.4
    # The manifest dictates the versions that are held.
    images:
      - ref: ghcr.io/fluxcd/source-controller:v1.9.4
        hold: true
        alternates: [docker.io/fluxcd/source-controller:v1.9.4]
      - ref: ghcr.io/fluxcd/kustomize-controller:v1.9.4
        hold: true
        alternates: [docker.io/fluxcd/kustomize-controller:v1.9.4]
      - ref: ghcr.io/fluxcd/helm-controller:v1.6.3
        hold: true
        alternates: [docker.io/fluxcd/helm-controller:v1.6.3]
      - ref: ghcr.io/fluxcd/notification-controller:v1.9.3
        hold: true
        alternates: [docker.io/fluxcd/notification-controller:v1.9.3]
      - ref: ghcr.io/fluxcd/image-reflector-controller:v1.2.4
        hold: true
        alternates: [docker.io/fluxcd/image-reflector-controller:v1.2.4]
      - ref: ghcr.io/fluxcd/image-automation-controller:v1.2.4
        hold: true
        alternates: [docker.io/fluxcd/image-automation-controller:v1.2.4]
      - ref: ghcr.io/fluxcd/source-watcher:v2.2.3
        hold: true
        alternates: [docker.io/fluxcd/source-watcher:v2.2.3]
    manifests:
      - https://github.com/fluxcd/flux2/releases/download/v${version}/install.yaml
    files:
      - url: https://github.com/fluxcd/flux2/releases/download/v${version}/flux_${version}_linux_${arch}.tar.gz
        checksum_url: https://github.com/fluxcd/flux2/releases/download/v${version}/flux_${version}_checksums.txt

  argocd:
    depends_on: [kubernetes]
    vars:
      version: v3.5.1
    # The manifests dictate the versions that are held.
    images:
      - quay.io/argoproj/argocd:${version}
      - ref: ghcr.io/dexidp/dex:v2.45.0
        hold: true
      - ref: public.ecr.aws/docker/library/redis:8.2.3-alpine
        hold: true
      - ref: public.ecr.aws/docker/library/haproxy:3.0.8-alpine # only ha/install.yaml runs it
        hold: true
    # Apply one of these.
    manifests:
      - https://raw.githubusercontent.com/argoproj/argo-cd/${version}/manifests/install.yaml
      - https://raw.githubusercontent.com/argoproj/argo-cd/${version}/manifests/ha/install.yaml
    files:
      - url: https://github.com/argoproj/argo-cd/releases/download/${version}/argocd-linux-${arch}
        checksum_url: https://github.com/argoproj/argo-cd/releases/download/${version}/cli_checksums.txt
