# Certificates, policies, virtual machines and clusters. The first entry that fits an operator's image and tag counts.
operators:
  # cert-manager: the default of --acme-http01-solver-image.
  - image: quay.io/jetstack/cert-manager-controller
    semver: "^1"
    defaults: ["quay.io/jetstack/cert-manager-acmesolver:${tag}"]

  # KubeVirt: pkg/virt-operator/resource. It makes these names from its own. `spec.imageRegistry` is taken
  # to be a mirror, so the images keep their public names.
  - image: quay.io/kubevirt/virt-operator
    semver: ">=1.9, <1.10"
    starts:
      - quay.io/kubevirt/virt-api:${tag}
      - quay.io/kubevirt/virt-controller:${tag}
      - quay.io/kubevirt/virt-handler:${tag}
      - quay.io/kubevirt/virt-launcher:${tag}
      - quay.io/kubevirt/virt-exportproxy:${tag}
      - quay.io/kubevirt/virt-exportserver:${tag}
    resources:
      - kind: KubeVirt.kubevirt.io
        unless: ["spec.configuration.virtTemplateDeployment.enabled=false"]
        starts:
          - quay.io/kubevirt/virt-template-apiserver:${version}
          - quay.io/kubevirt/virt-template-controller:${version}
      - kind: KubeVirt.kubevirt.io
        when: [spec.configuration.persistentReservationConfiguration.enabled]
        starts: ["quay.io/kubevirt/pr-helper:${tag}"]
      - &reservations
        kind: KubeVirt.kubevirt.io
        when: ["spec.configuration.developerConfiguration.featureGates=PersistentReservation"]
        starts: ["quay.io/kubevirt/pr-helper:${tag}"]
      - &sidecars
        kind: KubeVirt.kubevirt.io
        when: ["spec.configuration.developerConfiguration.featureGates=Sidecar"]
        starts: ["quay.io/kubevirt/sidecar-shim:${tag}"]
      - &migrations
        kind: KubeVirt.kubevirt.io
        when: ["spec.configuration.developerConfiguration.featureGates=DecentralizedLiveMigration"]
        starts: ["quay.io/kubevirt/virt-synchronization-controller:${tag}"]
      - &other-version
        kind: KubeVirt.kubevirt.io
        when: [spec.imageTag]
        doubt: it starts the version in spec.imageTag in place of its own
    versions: {v1.9.0: v0.2.2}
  - image: quay.io/kubevirt/virt-operator
    semver: ">=1.2, <1.9"
    starts:
      - quay.io/kubevirt/virt-api:${tag}
      - quay.io/kubevirt/virt-controller:${tag}
      - quay.io/kubevirt/virt-handler:${tag}
      - quay.io/kubevirt/virt-launcher:${tag}
    resources:
      - kind: KubeVirt.kubevirt.io
        starts:
          - quay.io/kubevirt/virt-exportproxy:${tag}
          - quay.io/kubevirt/virt-exportserver:${tag}
      - kind: KubeVirt.kubevirt.io
        when: ["spec.configuration.developerConfiguration.featureGates=Template"]
        starts:
          - quay.io/kubevirt/virt-template-apiserver:${version}
          - quay.io/kubevirt/virt-template-controller:${version}
      - *reservations
      - *sidecars
      - *migrations
      - *other-version
    versions:
      ">=1.8.0, <=1.8.2": v0.1.7
      ">=1.8.3, <=1.8.4": v0.1.8

  # KubeVirt's data importer: pkg/operator/resources/operator names every image in a variable.
  - image: quay.io/kubevirt/cdi-operator
    semver: ">=1.58, <1.67"
    starts: []

  # The Cluster API Operator has no image built in. It reads each provider's manifests while it runs.
  - image: registry.k8s.io/capi-operator/cluster-api-operator
    semver: "<1"
    resources:
      - kind: CoreProvider.operator.cluster.x-k8s.io
        name: cluster-api
        starts: ["registry.k8s.io/cluster-api/cluster-api-controller:${spec.version}"]
      - kind: BootstrapProvider.operator.cluster.x-k8s.io
        name: kubeadm
        starts: ["registry.k8s.io/cluster-api/kubeadm-bootstrap-controller:${spec.version}"]
      - kind: ControlPlaneProvider.operator.cluster.x-k8s.io
        name: kubeadm
        starts: ["registry.k8s.io/cluster-api/kubeadm-control-plane-controller:${spec.version}"]
      - kind:
          - AddonProvider.operator.cluster.x-k8s.io
          - BootstrapProvider.operator.cluster.x-k8s.io
          - ControlPlaneProvider.operator.cluster.x-k8s.io
          - CoreProvider.operator.cluster.x-k8s.io
          - InfrastructureProvider.operator.cluster.x-k8s.io
          - IPAMProvider.operator.cluster.x-k8s.io
          - RuntimeExtensionProvider.operator.cluster.x-k8s.io
        doubt: it downloads that provider's manifests and starts their images

  # Cluster API's own controllers start no pod in their cluster. The machines that they make run kubeadm.
  - image:
      - registry.k8s.io/cluster-api/cluster-api-controller
      - registry.k8s.io/cluster-api/kubeadm-bootstrap-controller
    semver: ">=1.6, <1.15"
    starts: []
  - image: registry.k8s.io/cluster-api/kubeadm-control-plane-controller
    semver: ">=1.6, <1.15"
    resources:
      - kind: [KubeadmControlPlane, KubeadmControlPlaneTemplate]
        doubt: the new machines pull kubeadm's images, so a component needs `kubeadm:` with their version

  # KEDA makes jobs only from the template in a ScaledJob.
  - image: [ghcr.io/kedacore/keda, ghcr.io/kedacore/keda-metrics-apiserver, ghcr.io/kedacore/keda-admission-webhooks]
    semver: "^2"
    starts: []

  # Kyverno makes only what a policy says.
  - image:
      - reg.kyverno.io/kyverno/kyverno
      - reg.kyverno.io/kyverno/kyverno-cli
      - reg.kyverno.io/kyverno/background-controller
      - reg.kyverno.io/kyverno/cleanup-controller
      - reg.kyverno.io/kyverno/reports-controller
      - ghcr.io/kyverno/kyverno
      - ghcr.io/kyverno/kyverno-cli
      - ghcr.io/kyverno/background-controller
      - ghcr.io/kyverno/cleanup-controller
      - ghcr.io/kyverno/readiness-checker
      - ghcr.io/kyverno/reports-controller
    semver: "^1"
    starts: []

  # Intel's device plugins: pkg/apis/deviceplugin/v1. A plugin without an image gets that of the release.
  - image: docker.io/intel/intel-deviceplugin-operator
    semver: ">=0.30, <0.37"
    resources:
      - {kind: DlbDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-dlb-plugin:${version}"]}
      - {kind: DsaDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-dsa-plugin:${version}"]}
      - {kind: FpgaDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-fpga-plugin:${version}"]}
      - {kind: FpgaDevicePlugin, unless: [spec.initImage], doubt: the image of its init container is not known}
      - {kind: GpuDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-gpu-plugin:${version}"]}
      - {kind: IaaDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-iaa-plugin:${version}"]}
      - {kind: NpuDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-npu-plugin:${version}"]}
      - {kind: QatDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-qat-plugin:${version}"]}
      - {kind: SgxDevicePlugin, unless: [spec.image], starts: ["docker.io/intel/intel-sgx-plugin:${version}"]}
    versions:
      v0.30.0: 0.30.0
      v0.31.0: 0.31.0
      v0.31.1: 0.31.1
      v0.32.0: 0.32.0
      v0.32.1: 0.32.1
      ">=0.34.0, <=0.34.1": 0.34.0
      v0.35.0: 0.35.0
      v0.36.0: 0.36.0

  # Headlamp starts a node's shell and a debug container on request: frontend/src/helpers/clusterSettings.ts.
  - image: ghcr.io/headlamp-k8s/headlamp
    semver: ">=0.40.1, <0.46"
    starts: ["docker.io/library/busybox:latest"]

  # A proxy that guards an operator's metrics. It runs beside the operator and shares its rights.
  - image: [quay.io/brancz/kube-rbac-proxy, gcr.io/kubebuilder/kube-rbac-proxy, registry.k8s.io/kubebuilder/kube-rbac-proxy]
    starts: []
