# Databases and message brokers. The first entry that fits an operator's image and tag counts.
operators:
  # CloudNativePG: pkg/versions/versions.go and pkg/specs/pgbouncer.
  - image: ghcr.io/cloudnative-pg/cloudnative-pg
    semver: ">=1.22, <1.31"
    defaults: ["ghcr.io/cloudnative-pg/postgresql:${postgresql}"]
    resources:
      - kind: Cluster.postgresql.cnpg.io
        unless: [spec.imageName, spec.imageCatalogRef]
        starts: ["ghcr.io/cloudnative-pg/postgresql:${postgresql}"]
      # An image in a Pooler's template may be that of a sidecar, so the default counts in any case.
      - kind: Pooler.postgresql.cnpg.io
        starts: ["ghcr.io/cloudnative-pg/pgbouncer:${pgbouncer}"]
    versions:
      ">=1.22.0, <=1.22.1": {postgresql: "16.1", pgbouncer: 1.21.0}
      ">=1.22.2, <=1.22.3": {postgresql: "16.2", pgbouncer: 1.22.1}
      v1.22.4: {postgresql: "16.3", pgbouncer: 1.22.1}
      v1.22.5: {postgresql: "16.3", pgbouncer: 1.23.0}
      ">=1.23.0, <=1.23.1": {postgresql: "16.2", pgbouncer: 1.22.1}
      v1.23.2: {postgresql: "16.3", pgbouncer: 1.22.1}
      v1.23.3: {postgresql: "16.3", pgbouncer: 1.23.0}
      v1.23.4: {postgresql: "16.4", pgbouncer: 1.23.0}
      v1.23.5: {postgresql: "17.0", pgbouncer: 1.23.0}
      v1.23.6: {postgresql: "17.2", pgbouncer: 1.23.0}
      v1.24.0: {postgresql: "16.4", pgbouncer: 1.23.0}
      v1.24.1: {postgresql: "17.0", pgbouncer: 1.23.0}
      v1.24.2: {postgresql: "17.2", pgbouncer: 1.23.0}
      v1.24.3: {postgresql: "17.4", pgbouncer: 1.24.0}
      v1.24.4: {postgresql: "17.5", pgbouncer: 1.24.1}
      v1.25.0: {postgresql: "17.2", pgbouncer: 1.23.0}
      v1.25.1: {postgresql: "17.4", pgbouncer: 1.24.0}
      ">=1.25.2, <=1.25.3": {postgresql: "17.5", pgbouncer: 1.24.1}
      v1.25.4: {postgresql: "18.0-system-trixie", pgbouncer: 1.24.1}
      ">=1.26.0, <=1.26.1": {postgresql: "17.5", pgbouncer: 1.24.1}
      v1.26.2: {postgresql: "18.0-system-trixie", pgbouncer: 1.24.1}
      v1.26.3: {postgresql: "18.1-system-trixie", pgbouncer: 1.25.1}
      v1.27.0: {postgresql: "17.5", pgbouncer: 1.24.1}
      v1.27.1: {postgresql: "18.0-system-trixie", pgbouncer: 1.24.1}
      ">=1.27.2, <=1.27.3": {postgresql: "18.1-system-trixie", pgbouncer: 1.25.1}
      v1.27.4: {postgresql: "18.3-system-trixie", pgbouncer: 1.25.1}
      ">=1.28.0, <=1.28.1": {postgresql: "18.1-system-trixie", pgbouncer: 1.25.1}
      ">=1.28.2, <=1.28.3": {postgresql: "18.3-system-trixie", pgbouncer: 1.25.1}
      v1.28.4: {postgresql: "18.4-system-trixie", pgbouncer: 1.25.1}
      ">=1.29.0, <=1.29.1": {postgresql: "18.3-system-trixie", pgbouncer: 1.25.1}
      v1.29.2: {postgresql: "18.4-system-trixie", pgbouncer: 1.25.1}
      v1.30.0: {postgresql: "18.4-system-trixie", pgbouncer: 1.25.1}

  # Its backup plugin adds a sidecar, which a Secret names: Taskfile.yml and kubernetes/kustomization.yaml.
  - image: ghcr.io/cloudnative-pg/plugin-barman-cloud
    semver: "<1"
    starts: ["ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar:${tag}"]
  - image: ghcr.io/cloudnative-pg/plugin-barman-cloud-testing:main
    starts: ["ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar-testing:main"]

  # RabbitMQ: main.go, later cmd/main.go.
  - image:
      - docker.io/rabbitmqoperator/cluster-operator
      - ghcr.io/rabbitmq/cluster-operator
      - quay.io/rabbitmqoperator/cluster-operator
    semver: ">=2.7, <2.23"
    resources:
      - kind: RabbitmqCluster.rabbitmq.com
        unless: [spec.image]
        starts: ["docker.io/library/rabbitmq:${rabbitmq}"]
      - kind: RabbitmqCluster.rabbitmq.com
        when: [spec.secretBackend]
        unless: [spec.secretBackend.vault.defaultUserUpdaterImage]
        starts: ["${team}/default-user-credential-updater:${updater}"]
    versions:
      v2.7.0: {rabbitmq: "3.12.2-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.8.0: {rabbitmq: "3.13.1-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.9.0: {rabbitmq: "3.13.2-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.10.0: {rabbitmq: "3.13.7-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.11.0: {rabbitmq: "3.13.7-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      ">=2.12.0, <=2.12.1": {rabbitmq: "4.0.5-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.13.0: {rabbitmq: "4.1.0-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.14.0: {rabbitmq: "4.1.0-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.15.0: {rabbitmq: "4.1.1-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.16.0: {rabbitmq: "4.1.1-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.16.1: {rabbitmq: "4.1.3-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      ">=2.17.0, <=2.17.2": {rabbitmq: "4.1.3-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      v2.18.0: {rabbitmq: "4.1.3-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      ">=2.19.0, <=2.19.2": {rabbitmq: "4.1.3-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      ">=2.20.0, <=2.20.1": {rabbitmq: "4.1.3-management", updater: 1.0.2, team: docker.io/rabbitmqoperator}
      ">=2.21.0, <=2.21.1": {rabbitmq: "4.2.6-management", updater: 1.0.14, team: ghcr.io/rabbitmq}
      ">=2.22.0, <=2.22.3": {rabbitmq: "4.2.6-management", updater: 1.0.14, team: ghcr.io/rabbitmq}

  # Strimzi: its Deployment in packaging/install names every image in a variable.
  - image: quay.io/strimzi/operator
    semver: ">=0.40, <1.3"
    starts: []

  # Atlas: internal/controller/devdb.go.
  - image: docker.io/arigaio/atlas-operator
    semver: ">=0.7.11, <0.8"
    resources:
      - kind: [AtlasSchema.db.atlasgo.io, AtlasMigration.db.atlasgo.io]
        unless: [spec.devURL, spec.devURLFrom]
        doubt: it starts a scratch database, such as postgres:latest, and picks it by the target's URL
