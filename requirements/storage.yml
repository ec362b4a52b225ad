# Rook and Ceph.

components:
  rook:
    depends_on: [kubernetes]
    vars:
      version: v1.20.6
    images:
      - docker.io/rook/ceph:${version}
      - quay.io/ceph/ceph:v20.2.4
      - quay.io/ceph/ceph:v20 # toolbox.yaml runs it, and Rook's images.txt lacks it
      # The CSI driver.
      - quay.io/cephcsi/ceph-csi-operator:v1.0.4
      - quay.io/cephcsi/cephcsi:v3.17.0
      - quay.io/csiaddons/k8s-sidecar:v0.14.0
      - registry.k8s.io/sig-storage/csi-attacher:v4.12.0
      - registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
      - registry.k8s.io/sig-storage/csi-provisioner:v6.2.0
      - registry.k8s.io/sig-storage/csi-resizer:v2.1.0
      - registry.k8s.io/sig-storage/csi-snapshotter:v8.5.0
      # The object storage driver.
      - quay.io/ceph/cosi:v0.1.4
      # Rook names a staging registry, which deletes old images. The alternate is the released copy.
      - ref: gcr.io/k8s-staging-sig-storage/objectstorage-sidecar:v0.2.2
        alternates: [registry.k8s.io/sig-storage/objectstorage-sidecar:v0.2.2]
    charts:
      - {repo: "https://charts.rook.io/release", name: rook-ceph, version: "${version}"}
      - {repo: "https://charts.rook.io/release", name: rook-ceph-cluster, version: "${version}"}
      - {repo: "https://ceph.github.io/ceph-csi-operator", name: ceph-csi-drivers, version: 1.0.4}
    files:
      # The values that Rook needs of the chart above.
      - https://raw.githubusercontent.com/rook/rook/${version}/deploy/charts/ceph-csi-drivers/values.yaml
