# Rook and Ceph.

components:
  rook:
    depends_on: [kubernetes]
    vars:
      version: v1.20.6
    # Rook's charts and manifests dictate the versions that are held.
    images:
      - docker.io/rook/ceph:${version}
      - ref: quay.io/ceph/ceph:v20.2.4
        hold: true
      - ref: quay.io/ceph/ceph:v20 # toolbox.yaml runs it, and Rook's images.txt lacks it
        hold: true
      # The CSI driver.
      - ref: quay.io/cephcsi/ceph-csi-operator:v1.0.4
        hold: true
      - ref: quay.io/cephcsi/cephcsi:v3.17.0
        hold: true
      - ref: quay.io/csiaddons/k8s-sidecar:v0.14.0
        hold: true
      - ref: registry.k8s.io/sig-storage/csi-attacher:v4.12.0
        hold: true
      - ref: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
        hold: true
      - ref: registry.k8s.io/sig-storage/csi-provisioner:v6.2.0
        hold: true
      - ref: registry.k8s.io/sig-storage/csi-resizer:v2.1.0
        hold: true
      - ref: registry.k8s.io/sig-storage/csi-snapshotter:v8.5.0
        hold: true
      # The object storage driver.
      - ref: quay.io/ceph/cosi:v0.1.4
        hold: true
      # Rook names a staging registry, which deletes old images. The alternate is the released copy.
      - ref: gcr.io/k8s-staging-sig-storage/objectstorage-sidecar:v0.2.2
        hold: true
        alternates: [registry.k8s.io/sig-storage/objectstorage-sidecar:v0.2.2]
    charts:
      - {repo: "https://charts.rook.io/release", name: rook-ceph, version: "${version}"}
      - {repo: "https://charts.rook.io/release", name: rook-ceph-cluster, version: "${version}"}
      - {repo: "https://ceph.github.io/ceph-csi-operator", name: ceph-csi-drivers, version: 1.0.4}
    files:
      # The values that Rook needs of the chart above.
      - https://raw.githubusercontent.com/rook/rook/${version}/deploy/charts/ceph-csi-drivers/values.yaml
