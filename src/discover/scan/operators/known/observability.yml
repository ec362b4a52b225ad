# Metrics, logs, traces and scanners. The first entry that fits an operator's image and tag counts.
operators:
  # The Prometheus Operator: pkg/operator/defaults.go and image.go.
  - image: quay.io/prometheus-operator/prometheus-operator
    semver: ">=0.70, <0.94"
    defaults:
      - quay.io/prometheus-operator/prometheus-config-reloader:${tag}
    doubt_if_set: [--prometheus-default-base-image, --alertmanager-default-base-image, --thanos-default-base-image]
    resources:
      - kind: [Prometheus.monitoring.coreos.com, PrometheusAgent.monitoring.coreos.com]
        unless: [spec.image]
        starts: ["${spec.baseImage|quay.io/prometheus/prometheus}:${spec.tag|spec.version|prometheus}"]
      - kind: Prometheus.monitoring.coreos.com
        when: [spec.thanos]
        unless: [spec.thanos.image]
        starts: ["${spec.thanos.baseImage|quay.io/thanos/thanos}:${spec.thanos.tag|spec.thanos.version|thanos}"]
      - kind: Alertmanager.monitoring.coreos.com
        unless: [spec.image]
        starts: ["${spec.baseImage|quay.io/prometheus/alertmanager}:${spec.tag|spec.version|alertmanager}"]
      - kind: ThanosRuler.monitoring.coreos.com
        unless: [spec.image]
        starts: ["quay.io/thanos/thanos:${spec.version|thanos}"]
      - kind: [Prometheus.monitoring.coreos.com, Alertmanager.monitoring.coreos.com]
        when: [spec.sha]
        unless: [spec.image]
        doubt: it pulls the image by the digest in spec.sha
      - kind: Prometheus.monitoring.coreos.com
        when: [spec.thanos.sha]
        unless: [spec.thanos.image]
        doubt: it pulls Thanos by the digest in spec.thanos.sha
    versions:
      v0.70.0: {prometheus: v2.48.0, alertmanager: v0.26.0, thanos: v0.32.4}
      ">=0.71.0, <=0.71.2": {prometheus: v2.48.1, alertmanager: v0.26.0, thanos: v0.33.0}
      v0.72.0: {prometheus: v2.50.0, alertmanager: v0.26.0, thanos: v0.34.1}
      ">=0.73.0, <=0.73.2": {prometheus: v2.51.1, alertmanager: v0.27.0, thanos: v0.34.1}
      v0.74.0: {prometheus: v2.52.0, alertmanager: v0.27.0, thanos: v0.35.0}
      ">=0.75.0, <=0.75.2": {prometheus: v2.53.0, alertmanager: v0.27.0, thanos: v0.35.1}
      ">=0.76.0, <=0.76.2": {prometheus: v2.54.0, alertmanager: v0.27.0, thanos: v0.36.0}
      ">=0.77.0, <=0.77.2": {prometheus: v2.54.1, alertmanager: v0.27.0, thanos: v0.36.1}
      ">=0.78.0, <=0.78.2": {prometheus: v2.55.0, alertmanager: v0.27.0, thanos: v0.36.1}
      ">=0.79.0, <=0.79.2": {prometheus: v3.0.1, alertmanager: v0.27.0, thanos: v0.37.2}
      ">=0.80.0, <=0.80.1": {prometheus: v3.1.0, alertmanager: v0.28.0, thanos: v0.37.2}
      v0.81.0: {prometheus: v3.2.1, alertmanager: v0.28.0, thanos: v0.37.2}
      ">=0.82.0, <=0.82.2": {prometheus: v3.2.1, alertmanager: v0.28.1, thanos: v0.38.0}
      v0.83.0: {prometheus: v3.4.0, alertmanager: v0.28.1, thanos: v0.38.0}
      ">=0.84.0, <=0.84.1": {prometheus: v3.4.2, alertmanager: v0.28.1, thanos: v0.39.1}
      v0.85.0: {prometheus: v3.5.0, alertmanager: v0.28.1, thanos: v0.39.2}
      ">=0.86.0, <=0.86.2": {prometheus: v3.6.0, alertmanager: v0.28.1, thanos: v0.39.2}
      ">=0.87.0, <=0.87.1": {prometheus: v3.7.3, alertmanager: v0.29.0, thanos: v0.39.2}
      ">=0.88.0, <=0.88.1": {prometheus: v3.9.1, alertmanager: v0.30.0, thanos: v0.40.1}
      v0.89.0: {prometheus: v3.9.1, alertmanager: v0.31.0, thanos: v0.40.1}
      ">=0.90.0, <=0.90.1": {prometheus: v3.10.0, alertmanager: v0.31.1, thanos: v0.41.0}
      v0.91.0: {prometheus: v3.11.3, alertmanager: v0.32.1, thanos: v0.41.0}
      ">=0.92.0, <=0.92.1": {prometheus: v3.12.0, alertmanager: v0.33.0, thanos: v0.41.0}
      v0.93.0: {prometheus: v3.13.1, alertmanager: v0.33.1, thanos: v0.42.2}

  # VictoriaMetrics: internal/config/config.go and internal/controller/operator/factory/build/defaults.go.
  - image: [docker.io/victoriametrics/operator, quay.io/victoriametrics/operator]
    semver: ">=0.64, <0.75"
    doubt_if_set: ["VM_*VERSION", "VM_*IMAGE", VM_CONTAINERREGISTRY]
    resources:
      - kind: VMAgent
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/vmagent}:${spec.image.tag|spec.componentVersion|metrics}
      - kind: VMAlert
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/vmalert}:${spec.image.tag|spec.componentVersion|metrics}
      - kind: VMAuth
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/vmauth}:${spec.image.tag|spec.componentVersion|metrics}
      - kind: VMSingle
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/victoria-metrics}:${spec.image.tag|spec.componentVersion|metrics}
      - kind: VLAgent
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/vlagent}:${spec.image.tag|spec.componentVersion|logs}
      - kind: VLSingle
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/victoria-logs}:${spec.image.tag|spec.componentVersion|logs}
      - kind: VTSingle
        starts:
          - ${spec.image.repository|docker.io/victoriametrics/victoria-traces}:${spec.image.tag|spec.componentVersion|traces}
      - kind: VMAlertmanager
        starts:
          - ${spec.image.repository|docker.io/prom/alertmanager}:${spec.image.tag|spec.componentVersion|alertmanager}
      - kind: VMCluster
        when: [spec.vmselect]
        starts:
          - ${spec.vmselect.image.repository|docker.io/victoriametrics/vmselect}:${spec.vmselect.image.tag|spec.vmselect.componentVersion|spec.clusterVersion|cluster}
      - kind: VMCluster
        when: [spec.vminsert]
        starts:
          - ${spec.vminsert.image.repository|docker.io/victoriametrics/vminsert}:${spec.vminsert.image.tag|spec.vminsert.componentVersion|spec.clusterVersion|cluster}
      - kind: VMCluster
        when: [spec.vmstorage]
        starts:
          - ${spec.vmstorage.image.repository|docker.io/victoriametrics/vmstorage}:${spec.vmstorage.image.tag|spec.vmstorage.componentVersion|spec.clusterVersion|cluster}
      - kind: VLCluster
        when: [spec.vlselect]
        starts:
          - ${spec.vlselect.image.repository|docker.io/victoriametrics/victoria-logs}:${spec.vlselect.image.tag|spec.vlselect.componentVersion|spec.clusterVersion|logs}
      - kind: VLCluster
        when: [spec.vlinsert]
        starts:
          - ${spec.vlinsert.image.repository|docker.io/victoriametrics/victoria-logs}:${spec.vlinsert.image.tag|spec.vlinsert.componentVersion|spec.clusterVersion|logs}
      - kind: VLCluster
        when: [spec.vlstorage]
        starts:
          - ${spec.vlstorage.image.repository|docker.io/victoriametrics/victoria-logs}:${spec.vlstorage.image.tag|spec.vlstorage.componentVersion|spec.clusterVersion|logs}
      - kind: VTCluster
        when: [spec.select]
        starts:
          - ${spec.select.image.repository|docker.io/victoriametrics/victoria-traces}:${spec.select.image.tag|spec.select.componentVersion|spec.clusterVersion|traces}
      - kind: VTCluster
        when: [spec.insert]
        starts:
          - ${spec.insert.image.repository|docker.io/victoriametrics/victoria-traces}:${spec.insert.image.tag|spec.insert.componentVersion|spec.clusterVersion|traces}
      - kind: VTCluster
        when: [spec.storage]
        starts:
          - ${spec.storage.image.repository|docker.io/victoriametrics/victoria-traces}:${spec.storage.image.tag|spec.storage.componentVersion|spec.clusterVersion|traces}
      - kind: [VMCluster, VLCluster, VTCluster]
        when: [spec.requestsLoadBalancer.enabled]
        starts:
          - ${spec.requestsLoadBalancer.spec.image.repository|docker.io/victoriametrics/vmauth}:${spec.requestsLoadBalancer.spec.image.tag|spec.requestsLoadBalancer.spec.componentVersion|metrics}
      - kind: [VMAgent, VMAlert, VMAuth, VMAlertmanager, VMSingle, VLAgent]
        unless: [spec.configReloaderImage, spec.configReloaderImageTag]
        starts: ["docker.io/victoriametrics/operator:config-reloader-${reloader|tag}"]
      - kind: [VMAgent, VMAlert, VMAuth, VMSingle, VMCluster, VLAgent, VLSingle, VLCluster]
        when: [spec.license]
        doubt: a licence makes it start the enterprise builds
      - kind: [VMAgent, VMAlert, VMAuth, VMAlertmanager]
        when: ["spec.useVMConfigReloader=false"]
        doubt: it starts another project's reloader
      - {kind: VMSingle, when: [spec.vmBackup], doubt: it starts an enterprise build of vmbackupmanager}
      - {kind: VMCluster, when: [spec.vmstorage.vmBackup], doubt: it starts an enterprise build of vmbackupmanager}
      - kind: [VMAnomaly, VMDistributed, VLDistributed, VLogs]
        doubt: the images of this kind are not known
    versions:
      ">=0.64.0, <=0.64.1": {metrics: v1.128.0, cluster: v1.128.0-cluster, logs: v1.36.1, traces: v0.4.0,
        alertmanager: v0.28.1, reloader: v0.62.0}
      v0.65.0: {metrics: v1.128.0, cluster: v1.128.0-cluster, logs: v1.36.1, traces: v0.4.0, alertmanager: v0.28.1,
        reloader: v0.62.0}
      ">=0.66.0, <=0.66.1": {metrics: v1.131.0, cluster: v1.131.0-cluster, logs: v1.36.1, traces: v0.5.0,
        alertmanager: v0.29.0}
      v0.67.0: {metrics: v1.134.0, cluster: v1.134.0-cluster, logs: v1.43.1, traces: v0.7.0, alertmanager: v0.29.0}
      ">=0.68.0, <=0.68.1": {metrics: v1.136.0, cluster: v1.136.0-cluster, logs: v1.45.0, traces: v0.7.0,
        alertmanager: v0.31.0}
      ">=0.68.2, <=0.68.4": {metrics: v1.136.0, cluster: v1.136.0-cluster, logs: v1.47.0, traces: v0.7.0,
        alertmanager: v0.31.0}
      v0.68.5: {metrics: v1.144.0, cluster: v1.144.0-cluster, logs: v1.50.0, traces: v0.7.0, alertmanager: v0.31.0}
      v0.68.6: {metrics: v1.146.0, cluster: v1.146.0-cluster, logs: v1.51.0, traces: v0.9.3, alertmanager: v0.31.0}
      v0.68.7: {metrics: v1.147.0, cluster: v1.147.0-cluster, logs: v1.51.0, traces: v0.9.4, alertmanager: v0.31.0}
      v0.69.0: {metrics: v1.140.0, cluster: v1.140.0-cluster, logs: v1.50.0, traces: v0.7.0, alertmanager: v0.31.0}
      ">=0.70.0, <=0.70.1": {metrics: v1.143.0, cluster: v1.143.0-cluster, logs: v1.50.0, traces: v0.7.0,
        alertmanager: v0.31.0}
      v0.71.0: {metrics: v1.145.0, cluster: v1.145.0-cluster, logs: v1.50.0, traces: v0.7.0, alertmanager: v0.31.0}
      v0.72.0: {metrics: v1.145.0, cluster: v1.145.0-cluster, logs: v1.50.0, traces: v0.7.0, alertmanager: v0.31.0}
      ">=0.73.0, <=0.73.1": {metrics: v1.147.0, cluster: v1.147.0-cluster, logs: v1.51.0, traces: v0.9.4,
        alertmanager: v0.31.0}
      ">=0.74.0, <=0.74.1": {metrics: v1.148.0, cluster: v1.148.0-cluster, logs: v1.52.0, traces: v0.10.0,
        alertmanager: v0.31.0}

  # OpenTelemetry: versions.txt and internal/config/config.go, earlier main.go. Where a version is not given
  # below, it is the operator's own. An annotation on a pod picks the language, so each language counts.
  - image: ghcr.io/open-telemetry/opentelemetry-operator/opentelemetry-operator
    semver: ">=0.110, <=0.158.0"
    resources:
      - kind: OpenTelemetryCollector.opentelemetry.io
        unless: [spec.image]
        starts:
          - ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector:${collector|tag_without_v}
      - kind: OpenTelemetryCollector.opentelemetry.io
        when: [spec.targetAllocator.enabled]
        unless: [spec.targetAllocator.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/target-allocator:${allocator|tag_without_v}"]
      - kind: TargetAllocator.opentelemetry.io
        unless: [spec.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/target-allocator:${allocator|tag_without_v}"]
      - kind: OpAMPBridge.opentelemetry.io
        unless: [spec.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/operator-opamp-bridge:${bridge|tag_without_v}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.java.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-java:${java}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.nodejs.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-nodejs:${nodejs}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.python.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-python:${python}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.dotnet.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-dotnet:${dotnet}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.apacheHttpd.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-apache-httpd:${httpd}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.nginx.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-apache-httpd:${httpd}"]
      - kind: Instrumentation.opentelemetry.io
        unless: [spec.go.image]
        starts: ["ghcr.io/open-telemetry/opentelemetry-go-instrumentation/autoinstrumentation-go:${go}"]
      - {kind: ClusterObservability.opentelemetry.io, doubt: the images of this kind are not known}
    versions:
      v0.110.0: {java: 1.33.5, nodejs: 0.52.1, python: "0.48b0", dotnet: 1.2.0, go: v0.14.0-alpha, httpd: 1.0.4}
      v0.111.0: {java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.15.0-alpha, httpd: 1.0.4}
      v0.112.0: {java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.15.0-alpha, httpd: 1.0.4}
      v0.113.0: {java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.17.0-alpha, httpd: 1.0.4}
      v0.113.1: {collector: 0.114.0, allocator: 0.114.0, bridge: 0.114.0, java: 1.33.5, nodejs: 0.53.0,
        python: "0.48b0", dotnet: 1.2.0, go: v0.17.0-alpha, httpd: 1.0.4}
      v0.114.0: {java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.17.0-alpha, httpd: 1.0.4}
      v0.114.1: {collector: 0.114.0, java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.17.0-alpha,
        httpd: 1.0.4}
      v0.115.0: {collector: 0.115.1, java: 1.33.5, nodejs: 0.53.0, python: "0.48b0", dotnet: 1.2.0, go: v0.19.0-alpha,
        httpd: 1.0.4}
      v0.116.0: {collector: 0.116.1, java: 1.33.6, nodejs: 0.53.0, python: "0.50b0", dotnet: 1.2.0, go: v0.19.0-alpha,
        httpd: 1.0.4}
      v0.117.0: {java: 1.33.6, nodejs: 0.53.0, python: "0.50b0", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.118.0: {java: 1.33.6, nodejs: 0.53.0, python: "0.50b0", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.119.0: {java: 1.33.6, nodejs: 0.53.0, python: "0.51b0", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.120.0: {java: 1.33.6, nodejs: 0.53.0, python: "0.51b0", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.121.0: {java: 1.33.6, nodejs: 0.53.0, python: "0.51b0", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.122.0: {collector: 0.122.1, java: 1.33.6, nodejs: 0.56.0, python: "0.51b0", dotnet: 1.2.0, go: v0.19.0-alpha,
        httpd: 1.0.4}
      v0.123.0: {collector: 0.123.1, java: 1.33.6, nodejs: 0.57.1, python: "0.51b0", dotnet: 1.2.0, go: v0.19.0-alpha,
        httpd: 1.0.4}
      v0.124.0: {collector: 0.124.1, java: 1.33.6, nodejs: 0.58.0, python: "0.53b1", dotnet: 1.2.0, go: v0.19.0-alpha,
        httpd: 1.0.4}
      v0.125.0: {java: 1.33.6, nodejs: 0.58.1, python: "0.53b1", dotnet: 1.2.0, go: v0.19.0-alpha, httpd: 1.0.4}
      v0.126.0: {java: 1.33.6, nodejs: 0.58.1, python: "0.54b1", dotnet: 1.2.0, go: v0.21.0, httpd: 1.0.4}
      v0.127.0: {java: 1.33.6, nodejs: 0.58.1, python: "0.54b1", dotnet: 1.2.0, go: v0.21.0, httpd: 1.0.4}
      v0.129.1: {java: 1.33.6, nodejs: 0.58.1, python: "0.54b1", dotnet: 1.2.0, go: v0.21.0, httpd: 1.0.4}
      v0.131.0: {collector: 0.131.1, java: 1.33.6, nodejs: 0.62.0, python: "0.57b0", dotnet: 1.2.0, go: v0.22.1,
        httpd: 1.0.4}
      v0.132.0: {java: 1.33.6, nodejs: 0.62.2, python: "0.57b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.134.0: {collector: 0.134.1, java: 1.33.6, nodejs: 0.63.0, python: "0.58b0", dotnet: 1.2.0, go: v0.22.1,
        httpd: 1.0.4}
      v0.135.0: {java: 1.33.6, nodejs: 0.63.0, python: "0.58b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.136.0: {java: 1.33.6, nodejs: 0.64.1, python: "0.58b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.137.0: {java: 1.33.6, nodejs: 0.64.1, python: "0.59b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.138.0: {java: 1.33.6, nodejs: 0.64.1, python: "0.59b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.139.0: {java: 1.33.6, nodejs: 0.66.0, python: "0.59b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.140.0: {java: 1.33.6, nodejs: 0.66.0, python: "0.59b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.141.0: {java: 1.33.6, nodejs: 0.67.2, python: "0.60b0", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.142.0: {java: 1.33.6, nodejs: 0.67.3, python: "0.60b1", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.143.0: {java: 1.33.6, nodejs: 0.67.3, python: "0.60b1", dotnet: 1.2.0, go: v0.22.1, httpd: 1.0.4}
      v0.144.0: {java: 1.33.6, nodejs: 0.69.0, python: "0.60b1", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.145.0: {java: 1.33.6, nodejs: 0.70.0, python: "0.60b1", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.146.0: {java: 1.33.6, nodejs: 0.71.0, python: "0.60b1", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.147.0: {java: 1.33.6, nodejs: 0.71.0, python: "0.60b1", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.148.0: {java: 1.33.6, nodejs: 0.71.0, python: "0.60b1", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.149.0: {java: 1.33.6, nodejs: 0.73.0, python: "0.61b0", dotnet: 1.2.0, go: v0.23.0, httpd: 1.0.4}
      v0.150.0: {collector: 0.150.1, java: 1.33.6, nodejs: 0.73.0, python: "0.61b0", dotnet: 1.15.0, go: v0.23.0,
        httpd: 1.0.4}
      v0.151.0: {java: 2.27.0, nodejs: 0.75.0, python: "0.62b1", dotnet: 1.15.0, go: v0.24.0, httpd: 1.0.4}
      v0.152.0: {collector: 0.152.1, java: 2.28.1, nodejs: 0.76.0, python: "0.63b1", dotnet: 1.15.0, go: v0.24.0,
        httpd: 1.0.4}
      v0.153.0: {java: 2.28.1, nodejs: 0.76.0, python: "0.63b1", dotnet: 1.15.0, go: v0.24.0, httpd: 1.0.4}
      v0.154.0: {java: 2.28.1, nodejs: 0.77.0, python: "0.64b0", dotnet: 1.15.0, go: v0.24.0, httpd: 1.0.4}
      v0.155.0: {java: 2.29.0, nodejs: 0.78.0, python: "0.64b0", dotnet: 1.16.0, go: v0.24.0, httpd: 1.0.4}
      v0.156.0: {java: 2.29.0, nodejs: 0.78.0, python: "0.64b0", dotnet: 1.16.0, go: v0.24.0, httpd: 1.0.4}
      v0.157.0: {java: 2.30.0, nodejs: 0.78.0, python: "0.64b0", dotnet: 1.16.0, go: v0.24.0, httpd: 1.0.4}
      v0.158.0: {java: 2.30.0, nodejs: 0.78.0, python: "0.64b0", dotnet: 1.16.0, go: v0.24.0, httpd: 1.0.4}

  # Grafana: controllers/config/operator_constants.go.
  - image: ghcr.io/grafana/grafana-operator
    semver: ">=5.9, <5.25"
    resources:
      - kind: Grafana.grafana.integreatly.org
        unless: [spec.external]
        starts: ["docker.io/grafana/grafana:${spec.version|version}"]
    versions:
      ">=5.9.0, <=5.9.1": 9.5.17
      v5.9.2: 10.4.3
      v5.10.0: 10.4.3
      v5.11.0: 10.4.3
      v5.12.0: 10.4.3
      v5.13.0: 10.4.3
      v5.14.0: 10.4.3
      ">=5.15.0, <=5.15.1": 10.4.3
      v5.16.0: 11.3.0
      ">=5.17.0, <=5.17.1": 11.3.0
      v5.18.0: 11.3.0
      ">=5.19.0, <=5.19.4": 12.1.0
      v5.20.0: 12.1.0
      ">=5.21.0, <=5.21.4": 12.3.0
      v5.22.0: 12.3.3
      ">=5.22.1, <=5.22.2": 12.4.1
      v5.23.0: 13.0.1
      v5.24.0: 13.0.1

  # Trivy: pkg/plugins/trivy/plugin.go and pkg/trivyoperator/config.go. Its ConfigMap names the databases without
  # a tag, and Trivy adds the version of their format (pkg/flag/db_flags.go in Trivy's own source).
  - image: [mirror.gcr.io/aquasec/trivy-operator, ghcr.io/aquasecurity/trivy-operator]
    semver: ">=0.23, <0.33"
    starts:
      - mirror.gcr.io/aquasec/trivy-db:2
      - mirror.gcr.io/aquasec/trivy-java-db:1
    defaults:
      - mirror.gcr.io/aquasec/trivy-checks:1
      - ghcr.io/aquasecurity/node-collector:0.3.1

# Where Trivy's operator is told to get its databases from another repository.
rules:
  - {kind: ConfigMap, path: data.trivy.dbRepository, image: "${value}:2"}
  - {kind: ConfigMap, path: data.trivy.javaDbRepository, image: "${value}:1"}
