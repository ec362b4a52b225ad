# Pod networks, meshes and gateways. The first entry that fits an operator's image and tag counts.
operators:
  # Tigera's operator, for Calico: config/calico_versions.yml, pkg/components and pkg/render.
  # `spec.registry` is taken to be a mirror, so the images keep their public names.
  - image: quay.io/tigera/operator
    semver: ">=1.42, <1.43"
    starts:
      - quay.io/calico/node:${version}
      - quay.io/calico/cni:${version}
      - quay.io/calico/typha:${version}
      - quay.io/calico/kube-controllers:${version}
      - quay.io/calico/pod2daemon-flexvol:${version}
      - quay.io/calico/csi:${version}
      - quay.io/calico/node-driver-registrar:${version}
    resources:
      - kind: Installation.operator.tigera.io
        when: [spec.certificateManagement]
        starts: ["quay.io/calico/key-cert-provisioner:${version}"]
      - kind: APIServer.operator.tigera.io
        starts:
          - quay.io/calico/apiserver:${version}
          - quay.io/calico/webhooks:${version}
      - kind: Goldmane.operator.tigera.io
        starts: ["quay.io/calico/goldmane:${version}"]
      - kind: Whisker.operator.tigera.io
        starts:
          - quay.io/calico/whisker:${version}
          - quay.io/calico/whisker-backend:${version}
      - kind: GatewayAPI.operator.tigera.io
        starts:
          - quay.io/calico/envoy-gateway:${version}
          - quay.io/calico/envoy-proxy:${version}
          - quay.io/calico/envoy-ratelimit:${version}
      - kind: ManagementClusterConnection.operator.tigera.io
        starts: ["quay.io/calico/guardian:${version}"]
      - kind: Istio.operator.tigera.io
        starts:
          - quay.io/calico/istio-pilot:${version}
          - quay.io/calico/istio-install-cni:${version}
          - quay.io/calico/istio-ztunnel:${version}
          - quay.io/calico/istio-proxyv2:${version}
      - {kind: Installation.operator.tigera.io, when: ["spec.variant=TigeraSecureEnterprise"],
        doubt: it starts Calico Enterprise}
      - {kind: Installation.operator.tigera.io, when: [spec.fipsMode], doubt: it starts the FIPS builds}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePath], doubt: it renames its images}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePrefix], doubt: it renames its images}
      - {kind: ImageSet.operator.tigera.io, doubt: it pulls its images by those digests}
    versions:
      ">=1.42.0, <=1.42.2": v3.32.0
      ">=1.42.3, <=1.42.4": v3.32.1
  - image: quay.io/tigera/operator
    semver: ">=1.38.7, <1.41"
    starts:
      - quay.io/calico/node:${version}
      - quay.io/calico/cni:${version}
      - quay.io/calico/typha:${version}
      - quay.io/calico/kube-controllers:${version}
      - quay.io/calico/pod2daemon-flexvol:${version}
      - quay.io/calico/csi:${version}
      - quay.io/calico/node-driver-registrar:${version}
    resources:
      - kind: Installation.operator.tigera.io
        when: [spec.certificateManagement]
        starts: ["quay.io/calico/key-cert-provisioner:${version}"]
      - kind: APIServer.operator.tigera.io
        starts: ["quay.io/calico/apiserver:${version}"]
      - kind: Goldmane.operator.tigera.io
        starts: ["quay.io/calico/goldmane:${version}"]
      - kind: Whisker.operator.tigera.io
        starts:
          - quay.io/calico/whisker:${version}
          - quay.io/calico/whisker-backend:${version}
      - kind: GatewayAPI.operator.tigera.io
        starts:
          - quay.io/calico/envoy-gateway:${version}
          - quay.io/calico/envoy-proxy:${version}
          - quay.io/calico/envoy-ratelimit:${version}
      - kind: ManagementClusterConnection.operator.tigera.io
        starts: ["quay.io/calico/guardian:${version}"]
      - {kind: Istio.operator.tigera.io, doubt: the images of Istio are not known for this version}
      - {kind: Installation.operator.tigera.io, when: ["spec.variant=TigeraSecureEnterprise"],
        doubt: it starts Calico Enterprise}
      - {kind: Installation.operator.tigera.io, when: [spec.fipsMode], doubt: it starts the FIPS builds}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePath], doubt: it renames its images}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePrefix], doubt: it renames its images}
      - {kind: ImageSet.operator.tigera.io, doubt: it pulls its images by those digests}
    versions:
      ">=1.38.7, <=1.38.8": v3.30.4
      ">=1.38.9, <=1.38.10": v3.30.5
      ">=1.38.11, <=1.38.12": v3.30.6
      ">=1.38.13, <=1.38.16": v3.30.7
      v1.40.0: v3.31.0
      v1.40.1: v3.31.1
      v1.40.2: v3.31.2
      ">=1.40.3, <=1.40.6": v3.31.3
      v1.40.7: v3.31.4
      ">=1.40.8, <=1.40.12": v3.31.5
      ">=1.40.13, <=1.40.14": v3.31.6
      v1.40.15: v3.31.7
  - image: quay.io/tigera/operator
    semver: ">=1.34, <1.38.7"
    starts:
      - docker.io/calico/node:${version}
      - docker.io/calico/cni:${version}
      - docker.io/calico/typha:${version}
      - docker.io/calico/kube-controllers:${version}
      - docker.io/calico/pod2daemon-flexvol:${version}
      - docker.io/calico/csi:${version}
      - docker.io/calico/node-driver-registrar:${version}
    resources:
      - kind: Installation.operator.tigera.io
        when: [spec.certificateManagement]
        starts: ["docker.io/calico/key-cert-provisioner:${version}"]
      - kind: APIServer.operator.tigera.io
        starts: ["docker.io/calico/apiserver:${version}"]
      - kind: Goldmane.operator.tigera.io
        starts: ["docker.io/calico/goldmane:${version}"]
      - kind: Whisker.operator.tigera.io
        starts:
          - docker.io/calico/whisker:${version}
          - docker.io/calico/whisker-backend:${version}
      - kind: GatewayAPI.operator.tigera.io
        starts:
          - docker.io/calico/envoy-gateway:${version}
          - docker.io/calico/envoy-proxy:${version}
          - docker.io/calico/envoy-ratelimit:${version}
      - kind: ManagementClusterConnection.operator.tigera.io
        starts: ["docker.io/calico/guardian:${version}"]
      - {kind: Installation.operator.tigera.io, when: ["spec.variant=TigeraSecureEnterprise"],
        doubt: it starts Calico Enterprise}
      - {kind: Installation.operator.tigera.io, when: [spec.fipsMode], doubt: it starts the FIPS builds}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePath], doubt: it renames its images}
      - {kind: Installation.operator.tigera.io, when: [spec.imagePrefix], doubt: it renames its images}
      - {kind: ImageSet.operator.tigera.io, doubt: it pulls its images by those digests}
    versions:
      ">=1.34.0, <=1.34.2": v3.28.0
      ">=1.34.3, <=1.34.4": v3.28.1
      ">=1.34.5, <=1.34.7": v3.28.2
      ">=1.34.8, <=1.34.9": v3.28.3
      ">=1.34.10, <=1.34.12": v3.28.4
      ">=1.34.13, <=1.34.14": v3.28.5
      ">=1.36.0, <=1.36.1": v3.29.0
      ">=1.36.2, <=1.36.4": v3.29.1
      ">=1.36.5, <=1.36.6": v3.29.2
      ">=1.36.7, <=1.36.8": v3.29.3
      ">=1.36.9, <=1.36.11": v3.29.4
      ">=1.36.12, <=1.36.13": v3.29.5
      ">=1.36.14, <=1.36.15": v3.29.6
      v1.36.16: v3.29.7
      v1.38.0: v3.30.0
      ">=1.38.1, <=1.38.2": v3.30.1
      ">=1.38.3, <=1.38.5": v3.30.2
      v1.38.6: v3.30.3

  # Istio: pkg/kube/inject/inject.go gives sidecars, gateways and waypoints a proxy that is made from the settings
  # which the rules below find. Where the manifests have none, it is that of istiod's own registry and tag.
  - image: docker.io/istio/pilot
    semver: ">=1.20, <1.31"
    starts: ["docker.io/istio/proxyv2:${tag}"]
    resources: &istio-proxies
      - kind: Settings
        name: istio
        when: [spec.image, spec.tag]
        starts: ["${spec.registry}/${spec.image}:${spec.tag}"]
      - kind: Settings
        name: istio
        when: [spec.type]
        starts: ["${spec.registry}/${spec.image|'proxyv2'}:${spec.version}-${spec.type}"]
      - kind: Settings
        name: istio
        when: [spec.untyped]
        starts: ["${spec.registry}/${spec.image|'proxyv2'}:${spec.version}"]
  - image: gcr.io/istio-release/pilot
    semver: ">=1.20, <1.31"
    starts: ["gcr.io/istio-release/proxyv2:${tag}"]
    resources: *istio-proxies
  - image: registry.istio.io/release/pilot
    semver: ">=1.20, <1.31"
    starts: ["registry.istio.io/release/proxyv2:${tag}"]
    resources: *istio-proxies

  # Envoy Gateway: api/v1alpha1/shared_types.go. Its chart names the rate limiter and the shutdown manager.
  - image: docker.io/envoyproxy/gateway
    semver: ">=1.2, <1.10"
    starts: ["docker.io/envoyproxy/envoy:${version}"]
    resources:
      - kind: EnvoyProxy.gateway.envoyproxy.io
        when: [spec.provider.kubernetes.envoyDeployment.container.imageRepository]
        starts: ["${spec.provider.kubernetes.envoyDeployment.container.imageRepository}:${version}"]
      - kind: EnvoyProxy.gateway.envoyproxy.io
        when: [spec.provider.kubernetes.envoyDaemonSet.container.imageRepository]
        starts: ["${spec.provider.kubernetes.envoyDaemonSet.container.imageRepository}:${version}"]
    versions:
      ">=1.2.0, <=1.2.3": distroless-v1.32.1
      v1.2.4: distroless-v1.32.2
      ">=1.2.5, <=1.2.7": distroless-v1.32.3
      v1.2.8: distroless-v1.32.4
      ">=1.3.0, <=1.3.1": distroless-v1.33.0
      v1.3.2: distroless-v1.33.1
      v1.3.3: distroless-v1.33.3
      ">=1.4.0, <=1.4.2": distroless-v1.34.1
      v1.4.3: distroless-v1.34.4
      v1.4.4: distroless-v1.34.7
      ">=1.4.5, <=1.4.6": distroless-v1.34.10
      v1.5.0: distroless-v1.35.0
      ">=1.5.1, <=1.5.3": distroless-v1.35.3
      ">=1.5.4, <=1.5.5": distroless-v1.35.6
      v1.5.6: distroless-v1.35.7
      ">=1.5.7, <=1.5.9": distroless-v1.35.8
      v1.6.0: distroless-v1.36.2
      ">=1.6.1, <=1.6.2": distroless-v1.36.3
      ">=1.6.3, <=1.6.4": distroless-v1.36.4
      v1.6.5: distroless-v1.36.5
      ">=1.6.6, <=1.6.7": distroless-v1.36.6
      v1.7.0: distroless-v1.37.0
      v1.7.1: distroless-v1.37.1
      ">=1.7.2, <=1.7.3": distroless-v1.37.2
      v1.7.4: distroless-v1.37.3
      v1.7.5: distroless-v1.37.5
      v1.8.0: distroless-v1.38.0
      v1.8.1: distroless-v1.38.1
      ">=1.8.2, <=1.8.3": distroless-v1.38.3
      v1.9.0: distroless-v1.39.0

  # Envoy AI Gateway: its chart names the sidecar in --extProcImage.
  - image: docker.io/envoyproxy/ai-gateway-controller
    semver: ">=1.0, <1.2"
    starts: []

  # Tailscale: cmd/k8s-operator. Its chart names the usual proxy in PROXY_IMAGE.
  - image: [docker.io/tailscale/k8s-operator, ghcr.io/tailscale/k8s-operator]
    semver: ">=1.90, <1.103"
    resources:
      - kind: ProxyGroup.tailscale.com
        unless: ["spec.type=egress", "spec.type=ingress"]
        starts: ["docker.io/tailscale/k8s-proxy:latest"]
      - kind: Recorder.tailscale.com
        unless: [spec.statefulSet.pod.container.image]
        starts: ["docker.io/tailscale/tsrecorder:v${tag_without_v}"]
      - kind: DNSConfig.tailscale.com
        unless: [spec.nameserver.image]
        starts: ["docker.io/tailscale/k8s-nameserver:${version}"]
      - kind: DNSConfig.tailscale.com
        when: [spec.nameserver.image]
        doubt: it joins the name server's image from parts
    versions: {"<1.92": unstable, ">=1.92": stable}

rules:
  # Istio's injector. An image type takes the place of the one that the tag ends in.
  - &injector {kind: ConfigMap, name_prefix: istio-sidecar-injector, path: data.values.global.hub, setting: istio.registry}
  - {<<: *injector, path: data.values.global.tag, unless: data.values.global.variant, setting: istio.tag}
  - {<<: *injector, path: data.values.global.tag, matches: "^(.+?)(?:-distroless|-debug)?$", setting: istio.version}
  # A name with a slash is a whole image, which a scan finds by itself.
  - {<<: *injector, path: data.values.global.proxy.image, matches: "^[^/]+$", setting: istio.image}
  - {<<: *injector, path: data.values.global.proxy_init.image, matches: "^[^/]+$", setting: istio.image}
  # The places that choose an image type. The type `default` stands for no suffix.
  - &variant {<<: *injector, path: data.values.global.variant, matches: &typed "^(?:default|(.+))$", setting: istio.type}
  - &mesh {kind: ConfigMap, name_prefix: istio, path: data.mesh.defaultConfig.image.imageType, matches: *typed, setting: istio.type}
  - &proxy {kind: ProxyConfig, path: spec.image.imageType, matches: *typed, setting: istio.type}
  - &pod {kind: "*", path: "**.sidecar.istio.io/proxyImageType", matches: *typed, setting: istio.type}
  - &pod-config {kind: "*", path: "**.proxy.istio.io/config.image.imageType", matches: *typed, setting: istio.type}
  - {<<: *variant, matches: ^default$, setting: istio.untyped}
  - {<<: *mesh, matches: ^default$, setting: istio.untyped}
  - {<<: *proxy, matches: ^default$, setting: istio.untyped}
  - {<<: *pod, matches: ^default$, setting: istio.untyped}
  - {<<: *pod-config, matches: ^default$, setting: istio.untyped}
