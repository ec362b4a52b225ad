operators:
  # The defaults of the CSI driver, from the source at each tag.
  - image: docker.io/rook/ceph
    semver: "=1.20.6"
    defaults:
      - quay.io/cephcsi/cephcsi:v3.17.0
      - registry.k8s.io/sig-storage/csi-provisioner:v6.2.0
      - registry.k8s.io/sig-storage/csi-attacher:v4.12.0
      - registry.k8s.io/sig-storage/csi-resizer:v2.1.0
      - registry.k8s.io/sig-storage/csi-snapshotter:v8.5.0
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
  - image: docker.io/rook/ceph
    semver: "=1.19.10"
    defaults:
      - quay.io/cephcsi/cephcsi:v3.16.2
      - registry.k8s.io/sig-storage/csi-provisioner:v6.1.1
      - registry.k8s.io/sig-storage/csi-attacher:v4.11.0
      - registry.k8s.io/sig-storage/csi-resizer:v2.1.0
      - registry.k8s.io/sig-storage/csi-snapshotter:v8.5.0
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.16.0
  - image: docker.io/rook/ceph
    defaults:
      - quay.io/cephcsi/cephcsi:${version}
      - registry.k8s.io/sig-storage/csi-provisioner:${version}
      - registry.k8s.io/sig-storage/csi-attacher:${version}
      - registry.k8s.io/sig-storage/csi-resizer:${version}
      - registry.k8s.io/sig-storage/csi-snapshotter:${version}
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:${version}
