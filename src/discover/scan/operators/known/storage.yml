# Storage and backups. The first entry that fits an operator's image and tag counts.
operators:
  # Rook: pkg/operator/ceph/object/cosi/spec.go and nvmeof/spec.go. From 1.20 on, the CSI driver is started
  # by Ceph's CSI operator.
  - image: docker.io/rook/ceph
    semver: ">=1.20, <1.21"
    resources:
      - kind: CephCOSIDriver.ceph.rook.io
        starts: ["gcr.io/k8s-staging-sig-storage/objectstorage-sidecar:${sidecar}"]
      - kind: CephCOSIDriver.ceph.rook.io
        unless: [spec.image]
        starts: ["quay.io/ceph/cosi:${cosi}"]
      - kind: CephNVMeOFGateway.ceph.rook.io
        unless: [spec.image]
        doubt: it takes the gateway's image from Ceph's own settings
    versions:
      ">=1.20.0, <=1.20.6": {cosi: v0.1.4, sidecar: v0.2.2}
  # Earlier versions have the CSI driver's images in pkg/operator/ceph/csi/spec.go. A ConfigMap switches the
  # add-ons on, so they count as needed.
  - image: docker.io/rook/ceph
    semver: ">=1.10.1, <=1.19.10"
    defaults:
      - quay.io/csiaddons/k8s-sidecar:${addons}
      - registry.k8s.io/sig-storage/csi-attacher:${attacher}
      - quay.io/cephcsi/cephcsi:${plugin}
      - registry.k8s.io/sig-storage/csi-provisioner:${provisioner}
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:${registrar}
      - registry.k8s.io/sig-storage/csi-resizer:${resizer}
      - registry.k8s.io/sig-storage/csi-snapshotter:${snapshotter}
    resources:
      - kind: CephCOSIDriver.ceph.rook.io
        doubt: the images of the object storage driver are not known for this version
      - kind: CephNVMeOFGateway.ceph.rook.io
        unless: [spec.image]
        doubt: the gateway's image is not known for this version
    versions:
      ">=1.10.1, <=1.10.2": {plugin: v3.7.0, registrar: v2.5.1, provisioner: v3.2.1, attacher: v3.5.0,
        snapshotter: v6.0.1, resizer: v1.5.0, addons: v0.5.0}
      v1.10.3: {plugin: v3.7.1, registrar: v2.5.1, provisioner: v3.3.0, attacher: v4.0.0, snapshotter: v6.1.0,
        resizer: v1.6.0, addons: v0.5.0}
      ">=1.10.4, <=1.10.8": {plugin: v3.7.2, registrar: v2.5.1, provisioner: v3.3.0, attacher: v4.0.0,
        snapshotter: v6.1.0, resizer: v1.6.0, addons: v0.5.0}
      ">=1.10.9, <=1.10.13": {plugin: v3.7.2, registrar: v2.7.0, provisioner: v3.4.0, attacher: v4.1.0,
        snapshotter: v6.2.1, resizer: v1.7.0, addons: v0.5.0}
      ">=1.11.0, <=1.11.11": {plugin: v3.8.0, registrar: v2.7.0, provisioner: v3.4.0, attacher: v4.1.0,
        snapshotter: v6.2.1, resizer: v1.7.0, addons: v0.5.0}
      ">=1.12.0, <=1.12.11": {plugin: v3.9.0, registrar: v2.8.0, provisioner: v3.5.0, attacher: v4.3.0,
        snapshotter: v6.2.2, resizer: v1.8.0, addons: v0.7.0}
      v1.13.0: {plugin: v3.10.0, registrar: v2.9.1, provisioner: v3.6.2, attacher: v4.4.2, snapshotter: v6.3.2,
        resizer: v1.9.2, addons: v0.7.0}
      ">=1.13.1, <=1.13.2": {plugin: v3.10.1, registrar: v2.9.1, provisioner: v3.6.2, attacher: v4.4.2,
        snapshotter: v6.3.2, resizer: v1.9.2, addons: v0.8.0}
      ">=1.13.3, <=1.13.4": {plugin: v3.10.1, registrar: v2.9.1, provisioner: v3.6.3, attacher: v4.4.2,
        snapshotter: v6.3.2, resizer: v1.9.2, addons: v0.8.0}
      v1.13.5: {plugin: v3.10.2, registrar: v2.9.1, provisioner: v3.6.3, attacher: v4.4.2, snapshotter: v6.3.2,
        resizer: v1.9.2, addons: v0.8.0}
      ">=1.13.6, <=1.13.10": {plugin: v3.10.2, registrar: v2.10.0, provisioner: v4.0.0, attacher: v4.5.0,
        snapshotter: v7.0.1, resizer: v1.10.0, addons: v0.8.0}
      ">=1.14.0, <=1.14.2": {plugin: v3.11.0, registrar: v2.10.0, provisioner: v4.0.0, attacher: v4.5.0,
        snapshotter: v7.0.1, resizer: v1.10.0, addons: v0.8.0}
      ">=1.14.3, <=1.14.12": {plugin: v3.11.0, registrar: v2.10.1, provisioner: v4.0.1, attacher: v4.5.1,
        snapshotter: v7.0.2, resizer: v1.10.1, addons: v0.8.0}
      v1.15.0: {plugin: v3.12.0, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1, snapshotter: v8.0.1,
        resizer: v1.11.1, addons: v0.9.0}
      v1.15.1: {plugin: v3.12.0, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1, snapshotter: v8.0.1,
        resizer: v1.11.1, addons: v0.9.1}
      ">=1.15.2, <=1.15.6": {plugin: v3.12.2, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1,
        snapshotter: v8.0.1, resizer: v1.11.1, addons: v0.9.1}
      ">=1.15.7, <=1.15.9": {plugin: v3.12.3, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1,
        snapshotter: v8.0.1, resizer: v1.11.1, addons: v0.9.1}
      v1.16.0: {plugin: v3.13.0, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1, snapshotter: v8.0.1,
        resizer: v1.11.1, addons: v0.11.0}
      v1.16.1: {plugin: v3.13.0, registrar: v2.11.1, provisioner: v5.0.1, attacher: v4.6.1, snapshotter: v8.2.0,
        resizer: v1.11.1, addons: v0.11.0}
      ">=1.16.2, <=1.16.5": {plugin: v3.13.0, registrar: v2.13.0, provisioner: v5.1.0, attacher: v4.8.0,
        snapshotter: v8.2.0, resizer: v1.13.1, addons: v0.11.0}
      ">=1.16.6, <=1.16.9": {plugin: v3.13.1, registrar: v2.13.0, provisioner: v5.1.0, attacher: v4.8.0,
        snapshotter: v8.2.0, resizer: v1.13.1, addons: v0.11.0}
      ">=1.17.0, <=1.17.2": {plugin: v3.14.0, registrar: v2.13.0, provisioner: v5.1.0, attacher: v4.8.0,
        snapshotter: v8.2.0, resizer: v1.13.1, addons: v0.12.0}
      ">=1.17.3, <=1.17.5": {plugin: v3.14.0, registrar: v2.13.0, provisioner: v5.2.0, attacher: v4.8.1,
        snapshotter: v8.2.1, resizer: v1.13.2, addons: v0.12.0}
      v1.17.6: {plugin: v3.14.1, registrar: v2.13.0, provisioner: v5.2.0, attacher: v4.8.1, snapshotter: v8.2.1,
        resizer: v1.13.2, addons: v0.12.0}
      ">=1.17.7, <=1.17.9": {plugin: v3.14.2, registrar: v2.13.0, provisioner: v5.2.0, attacher: v4.8.1,
        snapshotter: v8.2.1, resizer: v1.13.2, addons: v0.12.0}
      ">=1.18.0, <=1.18.11": {plugin: v3.15.0, registrar: v2.13.0, provisioner: v5.2.0, attacher: v4.8.1,
        snapshotter: v8.2.1, resizer: v1.13.2, addons: v0.13.0}
      ">=1.19.0, <=1.19.1": {plugin: v3.16.0, registrar: v2.15.0, provisioner: v6.0.0, attacher: v4.10.0,
        snapshotter: v8.4.0, resizer: v2.0.0, addons: v0.14.0}
      v1.19.2: {plugin: v3.16.1, registrar: v2.15.0, provisioner: v6.0.0, attacher: v4.10.0, snapshotter: v8.4.0,
        resizer: v2.0.0, addons: v0.14.0}
      ">=1.19.3, <=1.19.10": {plugin: v3.16.2, registrar: v2.16.0, provisioner: v6.1.1, attacher: v4.11.0,
        snapshotter: v8.5.0, resizer: v2.1.0, addons: v0.14.0}
  - image: docker.io/rook/ceph
    semver: ">=1.9.5, <=1.10.0"
    defaults:
      - quay.io/csiaddons/k8s-sidecar:${addons}
      - registry.k8s.io/sig-storage/csi-attacher:${attacher}
      - registry.k8s.io/sig-storage/nfsplugin:${nfs}
      - quay.io/cephcsi/cephcsi:${plugin}
      - registry.k8s.io/sig-storage/csi-provisioner:${provisioner}
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:${registrar}
      - quay.io/csiaddons/volumereplication-operator:${replication}
      - registry.k8s.io/sig-storage/csi-resizer:${resizer}
      - registry.k8s.io/sig-storage/csi-snapshotter:${snapshotter}
    versions:
      v1.9.5: {plugin: v3.6.2, nfs: v4.0.0, registrar: v2.5.1, provisioner: v3.1.0, attacher: v3.4.0,
        snapshotter: v6.0.1, resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
      ">=1.9.6, <=1.9.13": {plugin: v3.6.2, nfs: v4.0.0, registrar: v2.5.1, provisioner: v3.1.0, attacher: v3.4.0,
        snapshotter: v6.0.1, resizer: v1.4.0, replication: v0.3.0, addons: v0.4.0}
      v1.10.0: {plugin: v3.7.0, nfs: v4.0.0, registrar: v2.5.1, provisioner: v3.2.1, attacher: v3.5.0,
        snapshotter: v6.0.1, resizer: v1.5.0, replication: v0.3.0, addons: v0.4.0}
  - image: docker.io/rook/ceph
    semver: ">=1.9.1, <=1.9.4"
    defaults:
      - quay.io/csiaddons/k8s-sidecar:${addons}
      - k8s.gcr.io/sig-storage/csi-attacher:${attacher}
      - k8s.gcr.io/sig-storage/nfsplugin:${nfs}
      - quay.io/cephcsi/cephcsi:${plugin}
      - k8s.gcr.io/sig-storage/csi-provisioner:${provisioner}
      - k8s.gcr.io/sig-storage/csi-node-driver-registrar:${registrar}
      - quay.io/csiaddons/volumereplication-operator:${replication}
      - k8s.gcr.io/sig-storage/csi-resizer:${resizer}
      - k8s.gcr.io/sig-storage/csi-snapshotter:${snapshotter}
    versions:
      v1.9.1: {plugin: v3.6.0, nfs: v3.1.0, registrar: v2.5.0, provisioner: v3.1.0, attacher: v3.4.0,
        snapshotter: v5.0.1, resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
      ">=1.9.2, <=1.9.4": {plugin: v3.6.1, nfs: v3.1.0, registrar: v2.5.0, provisioner: v3.1.0, attacher: v3.4.0,
        snapshotter: v5.0.1, resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
  - image: docker.io/rook/ceph
    semver: ">=1.8.3, <=1.9.0"
    defaults:
      - quay.io/csiaddons/k8s-sidecar:${addons}
      - k8s.gcr.io/sig-storage/csi-attacher:${attacher}
      - quay.io/cephcsi/cephcsi:${plugin}
      - k8s.gcr.io/sig-storage/csi-provisioner:${provisioner}
      - k8s.gcr.io/sig-storage/csi-node-driver-registrar:${registrar}
      - quay.io/csiaddons/volumereplication-operator:${replication}
      - k8s.gcr.io/sig-storage/csi-resizer:${resizer}
      - k8s.gcr.io/sig-storage/csi-snapshotter:${snapshotter}
    versions:
      v1.8.3: {plugin: v3.5.1, registrar: v2.4.0, provisioner: v3.1.0, attacher: v3.4.0, snapshotter: v4.2.0,
        resizer: v1.3.0, replication: v0.1.0, addons: v0.2.1}
      v1.8.4: {plugin: v3.5.1, registrar: v2.4.0, provisioner: v3.1.0, attacher: v3.4.0, snapshotter: v5.0.1,
        resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
      ">=1.8.5, <=1.8.10": {plugin: v3.5.1, registrar: v2.5.0, provisioner: v3.1.0, attacher: v3.4.0,
        snapshotter: v5.0.1, resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
      v1.9.0: {plugin: v3.6.0, registrar: v2.5.0, provisioner: v3.1.0, attacher: v3.4.0, snapshotter: v5.0.1,
        resizer: v1.4.0, replication: v0.3.0, addons: v0.2.1}
  - image: docker.io/rook/ceph
    semver: ">=1.8.0, <=1.8.2"
    defaults:
      - k8s.gcr.io/sig-storage/csi-attacher:${attacher}
      - quay.io/cephcsi/cephcsi:${plugin}
      - k8s.gcr.io/sig-storage/csi-provisioner:${provisioner}
      - k8s.gcr.io/sig-storage/csi-node-driver-registrar:${registrar}
      - quay.io/csiaddons/volumereplication-operator:${replication}
      - k8s.gcr.io/sig-storage/csi-resizer:${resizer}
      - k8s.gcr.io/sig-storage/csi-snapshotter:${snapshotter}
    versions:
      ">=1.8.0, <=1.8.2": {plugin: v3.4.0, registrar: v2.3.0, provisioner: v3.0.0, attacher: v3.3.0,
        snapshotter: v4.2.0, resizer: v1.3.0, replication: v0.1.0}

  # Ceph's CSI operator: internal/controller/defaults.go. An image set in a ConfigMap replaces these.
  - image: quay.io/cephcsi/ceph-csi-operator
    semver: ">=1.0, <1.1"
    defaults:
      - quay.io/cephcsi/cephcsi:${plugin}
      - registry.k8s.io/sig-storage/csi-provisioner:${provisioner}
      - registry.k8s.io/sig-storage/csi-attacher:${attacher}
      - registry.k8s.io/sig-storage/csi-resizer:${resizer}
      - registry.k8s.io/sig-storage/csi-snapshotter:${snapshotter}
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:${registrar}
    resources:
      - kind: Driver.csi.ceph.io
        when: [spec.deployCsiAddons]
        starts: ["quay.io/csiaddons/k8s-sidecar:${addons}"]
      - kind: OperatorConfig.csi.ceph.io
        when: [spec.driverSpecDefaults.deployCsiAddons]
        starts: ["quay.io/csiaddons/k8s-sidecar:${addons}"]
      - {kind: SnapshotMetadataService.cbt.storage.k8s.io, doubt: it adds a sidecar for snapshot metadata}
    versions:
      v1.0.0: {plugin: v3.16.2, provisioner: v6.2.0, attacher: v4.11.0, resizer: v2.1.0, snapshotter: v8.5.0,
        registrar: v2.16.0, addons: v0.14.0}
      ">=1.0.1, <=1.0.4": {plugin: v3.17.0, provisioner: v6.2.0, attacher: v4.12.0, resizer: v2.1.0,
        snapshotter: v8.5.0, registrar: v2.17.0, addons: v0.14.0}
  # Rook 1.18 and 1.19 make the Driver themselves, with their own images.
  - image: quay.io/cephcsi/ceph-csi-operator
    semver: ">=0.3, <0.7"
    resources:
      - kind: Driver.csi.ceph.io
        starts:
          - quay.io/cephcsi/cephcsi:${plugin}
          - quay.io/csiaddons/k8s-sidecar:${addons}
          - registry.k8s.io/sig-storage/csi-provisioner:${provisioner}
          - registry.k8s.io/sig-storage/csi-attacher:${attacher}
          - registry.k8s.io/sig-storage/csi-resizer:${resizer}
          - registry.k8s.io/sig-storage/csi-snapshotter:${snapshotter}
          - registry.k8s.io/sig-storage/csi-node-driver-registrar:${registrar}
      - {kind: SnapshotMetadataService.cbt.storage.k8s.io, doubt: it adds a sidecar for snapshot metadata}
    versions:
      v0.3.0: {plugin: v3.14.0, provisioner: v5.3.0, attacher: v4.9.0, resizer: v1.14.0, snapshotter: v8.2.0,
        registrar: v2.14.1, addons: v0.12.0}
      v0.3.1: {plugin: v3.14.0, provisioner: v5.3.0, attacher: v4.9.0, resizer: v1.13.2, snapshotter: v8.2.0,
        registrar: v2.14.0, addons: v0.12.0}
      v0.4.0: {plugin: v3.14.1, provisioner: v5.3.0, attacher: v4.9.0, resizer: v1.13.2, snapshotter: v8.2.0,
        registrar: v2.14.0, addons: v0.12.0}
      v0.4.1: {plugin: v3.15.0, provisioner: v5.3.0, attacher: v4.9.0, resizer: v1.13.2, snapshotter: v8.2.0,
        registrar: v2.14.0, addons: v0.13.0}
      v0.5.0: {plugin: v3.16.0, provisioner: v6.0.0, attacher: v4.10.0, resizer: v2.0.0, snapshotter: v8.4.0,
        registrar: v2.15.0, addons: v0.14.0}
      v0.6.0: {plugin: v3.16.2, provisioner: v6.2.0, attacher: v4.11.0, resizer: v2.1.0, snapshotter: v8.5.0,
        registrar: v2.16.0, addons: v0.14.0}

  # Longhorn: deploy/longhorn.yaml and the chart name every image in flags and variables.
  - image: [docker.io/longhornio/longhorn-manager, docker.io/longhornio/longhorn-share-manager]
    semver: ">=1.5, <1.13"
    starts: []

  # Its helper pod is in its ConfigMap.
  - image: docker.io/rancher/local-path-provisioner
    semver: ">=0.0.24, <0.1"
    starts: []

  # Velero: internal/velero/images.go. From 1.16 on, the restore helper is in Velero's own image.
  - image: docker.io/velero/velero
    semver: ">=1.16, <1.19"
    starts: []
  - image: docker.io/velero/velero
    semver: ">=1.12, <1.16"
    defaults: ["docker.io/velero/velero-restore-helper:${tag}"]

  # The sidecars of CSI drivers. They run beside a driver and share its rights.
  - image:
      - registry.k8s.io/sig-storage/csi-attacher
      - registry.k8s.io/sig-storage/csi-node-driver-registrar
      - registry.k8s.io/sig-storage/csi-provisioner
      - registry.k8s.io/sig-storage/csi-resizer
      - registry.k8s.io/sig-storage/csi-snapshotter
      - registry.k8s.io/sig-storage/livenessprobe
    starts: []
