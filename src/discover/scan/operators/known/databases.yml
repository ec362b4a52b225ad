operators:
  - image: ghcr.io/cloudnative-pg/cloudnative-pg
    defaults: ["ghcr.io/cloudnative-pg/postgresql:${version}"]
    versions: {1.30.0: 18.4-system-trixie}
