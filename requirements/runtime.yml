# The container runtime, and the tools that go on every node.

architectures: [amd64, arm64]

components:
  containerd:
    files:
      - url: https://github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-${arch}.tar.gz
        sha256:
          amd64: 9d68969855fbf676cdb8ed758e420fb048d61f984f61de3e53eddfebe484d168
          arm64: a985fbb7e18fc0362d31a055338f5d7b0e087a3e27f14c70d1c5965399a29f95
      - https://raw.githubusercontent.com/containerd/containerd/v2.3.4/containerd.service
      - url: https://github.com/opencontainers/runc/releases/download/v1.4.3/runc.${arch}
        sha256:
          amd64: f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60
          arm64: 633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4
      - url: https://github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-${arch}-v1.9.1.tgz
        sha256:
          amd64: b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303
          arm64: 56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec
      - url: https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.36.0/crictl-v1.36.0-linux-${arch}.tar.gz
        sha256:
          amd64: 83855e114566a8a8c44c548d515670f51de3a5e1da8b2effb59870e2f10c25a3
          arm64: 68328594ccf780a80ae2b092d9f6ce484eec7cf540c275242e8fd954bfd95332

  nerdctl:
    depends_on: [containerd]
    files:
      - url: https://github.com/containerd/nerdctl/releases/download/v2.3.0/nerdctl-2.3.0-linux-${arch}.tar.gz
        sha256:
          amd64: e81f6f999cce35ed998cf24b922855d37306bf2ff0e4c0df80492d82b0b58fd6
          arm64: 7c53628e76cdb6bd7642f8aef7f838d413dd53957c6bbf5a78dc2208d58b81f1

  helm:
    files:
      - url: https://get.helm.sh/helm-v3.18.4-linux-${arch}.tar.gz
        sha256:
          amd64: f8180838c23d7c7d797b208861fecb591d9ce1690d8704ed1e4cb8e2add966c1
          arm64: c0a45e67eef0c7416a8a8c9e9d5d2d30d70e4f4d3f7bea5de28241fffa8f3b89
