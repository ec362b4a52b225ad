operators:
  - image: quay.io/prometheus-operator/prometheus-operator
    defaults:
      - quay.io/prometheus-operator/prometheus-config-reloader:${tag}
      - quay.io/prometheus/prometheus:${version}
    versions: {v0.93.0: v3.13.1}
