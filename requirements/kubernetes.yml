# What `kubeadm init` and `kubeadm join` need.

mirrors:
  # The old registry is frozen, and its successor has all of its images.
  k8s.gcr.io: [registry.k8s.io]

components:
  kubernetes:
    depends_on: [containerd]
    kubeadm: v1.36.4
    # Kubespray runs this in place of kubeadm's own.
    images: [quay.io/coreos/etcd:v3.6.14]

  # For an etcd that runs outside the cluster, and for etcdctl.
  etcd:
    files:
      - url: https://github.com/etcd-io/etcd/releases/download/v3.6.14/etcd-v3.6.14-linux-${arch}.tar.gz
        sha256:
          amd64: ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5
          arm64: fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e
