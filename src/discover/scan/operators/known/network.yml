operators:
  # From the operator's config/calico_versions.yml and pkg/components at each tag. These are the images
  # of a plain Installation; the API server, Whisker and the gateway each need a resource of their own.
  - image: quay.io/tigera/operator
    semver: "<1.38.7"
    starts:
      - docker.io/calico/node:${version}
      - docker.io/calico/cni:${version}
      - docker.io/calico/typha:${version}
      - docker.io/calico/kube-controllers:${version}
      - docker.io/calico/pod2daemon-flexvol:${version}
      - docker.io/calico/csi:${version}
      - docker.io/calico/node-driver-registrar:${version}
    versions: {
      v1.34.0: v3.28.0, v1.34.1: v3.28.0, v1.34.2: v3.28.0, v1.34.3: v3.28.1, v1.34.4: v3.28.1,
      v1.34.5: v3.28.2, v1.34.6: v3.28.2, v1.34.7: v3.28.2, v1.34.8: v3.28.3, v1.34.9: v3.28.3,
      v1.34.10: v3.28.4, v1.34.11: v3.28.4, v1.34.12: v3.28.4, v1.34.13: v3.28.5, v1.34.14: v3.28.5,
      v1.36.0: v3.29.0, v1.36.1: v3.29.0, v1.36.2: v3.29.1, v1.36.3: v3.29.1, v1.36.4: v3.29.1,
      v1.36.5: v3.29.2, v1.36.6: v3.29.2, v1.36.7: v3.29.3, v1.36.8: v3.29.3, v1.36.9: v3.29.4,
      v1.36.10: v3.29.4, v1.36.11: v3.29.4, v1.36.12: v3.29.5, v1.36.13: v3.29.5, v1.36.14: v3.29.6,
      v1.36.15: v3.29.6, v1.36.16: v3.29.7, v1.38.0: v3.30.0, v1.38.1: v3.30.1, v1.38.2: v3.30.1,
      v1.38.3: v3.30.2, v1.38.4: v3.30.2, v1.38.5: v3.30.2, v1.38.6: v3.30.3,
      }
  - image: quay.io/tigera/operator
    starts:
      - quay.io/calico/node:${version}
      - quay.io/calico/cni:${version}
      - quay.io/calico/typha:${version}
      - quay.io/calico/kube-controllers:${version}
      - quay.io/calico/pod2daemon-flexvol:${version}
      - quay.io/calico/csi:${version}
      - quay.io/calico/node-driver-registrar:${version}
    versions: {
      v1.38.7: v3.30.4, v1.38.8: v3.30.4, v1.38.9: v3.30.5, v1.38.10: v3.30.5, v1.38.11: v3.30.6,
      v1.38.12: v3.30.6, v1.38.13: v3.30.7, v1.38.14: v3.30.7, v1.38.15: v3.30.7, v1.38.16: v3.30.7,
      v1.40.0: v3.31.0, v1.40.1: v3.31.1, v1.40.2: v3.31.2, v1.40.3: v3.31.3, v1.40.4: v3.31.3,
      v1.40.5: v3.31.3, v1.40.6: v3.31.3, v1.40.7: v3.31.4, v1.40.8: v3.31.5, v1.40.9: v3.31.5,
      v1.40.10: v3.31.5, v1.40.11: v3.31.5, v1.40.12: v3.31.5, v1.40.13: v3.31.6, v1.40.14: v3.31.6,
      v1.40.15: v3.31.7, v1.42.0: v3.32.0, v1.42.1: v3.32.0, v1.42.2: v3.32.0, v1.42.3: v3.32.1,
      v1.42.4: v3.32.1,
      }
