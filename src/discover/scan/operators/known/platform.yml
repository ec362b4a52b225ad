operators:
  # It makes these names from its own.
  - image: quay.io/kubevirt/virt-operator
    starts:
      - quay.io/kubevirt/virt-api:${tag}
      - quay.io/kubevirt/virt-controller:${tag}
      - quay.io/kubevirt/virt-handler:${tag}
      - quay.io/kubevirt/virt-launcher:${tag}

  - image: quay.io/jetstack/cert-manager-controller
    defaults: ["quay.io/jetstack/cert-manager-acmesolver:${tag}"]
