# What `kubeadm init` and `kubeadm join` need.

mirrors:
  # The old registry is frozen, and its successor has all of its images.
  k8s.gcr.io: [registry.k8s.io]

components:
  kubernetes:
    depends_on: [containerd]
    images:
      - registry.k8s.io/kube-apiserver:v1.36.4
      - registry.k8s.io/kube-controller-manager:v1.36.4
      - registry.k8s.io/kube-scheduler:v1.36.4
      - registry.k8s.io/kube-proxy:v1.36.4
      - registry.k8s.io/coredns/coredns:v1.14.2
      - registry.k8s.io/pause:3.10.2
      - registry.k8s.io/etcd:3.6.8-0 # kubeadm's own
      - quay.io/coreos/etcd:v3.6.14 # Kubespray's
    files:
      - url: https://dl.k8s.io/release/v1.36.4/bin/linux/${arch}/kubeadm
        sha256:
          amd64: 10d054585907f2c8bb823c84f6a66b3bd2a474c3d795475f04e9a44f78650fe6
          arm64: 6a849c07d3e1c708f5c40f1ac8be03a56124204dfc7e1931e4113634019c0dad
      - url: https://dl.k8s.io/release/v1.36.4/bin/linux/${arch}/kubelet
        sha256:
          amd64: cf2562db46c48ab84cc3791540778ee7fb1a0a008529adbb434723dd02ed8b4b
          arm64: fd53ea3fcbd077844f50a3c67e9b52f62972a563674956bab0c0f4fb7ea37d50
      - url: https://dl.k8s.io/release/v1.36.4/bin/linux/${arch}/kubectl
        sha256:
          amd64: 8b8f088da2dab964f853b38464033b1be15ede2839eca751482357c45abdd05a
          arm64: 0ecf44450ee6063bf19dd166a103ee6df4a9034455c2abce626e6eea657d73fb

  # For an etcd that runs outside the cluster, and for etcdctl.
  etcd:
    files:
      - url: https://github.com/etcd-io/etcd/releases/download/v3.6.14/etcd-v3.6.14-linux-${arch}.tar.gz
        sha256:
          amd64: ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5
          arm64: fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e
