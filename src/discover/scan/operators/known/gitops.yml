# Deployers and job runners. What they deploy is followed or reported apart from this table.
operators:
  # Flux. Its controllers share one role (manifests/rbac in flux2), and none has an image built in.
  - image:
      - ghcr.io/fluxcd/helm-controller
      - ghcr.io/fluxcd/image-automation-controller
      - ghcr.io/fluxcd/image-reflector-controller
      - ghcr.io/fluxcd/kustomize-controller
      - ghcr.io/fluxcd/notification-controller
      - ghcr.io/fluxcd/source-controller
      - ghcr.io/fluxcd/source-watcher
      - docker.io/fluxcd/helm-controller
      - docker.io/fluxcd/image-automation-controller
      - docker.io/fluxcd/image-reflector-controller
      - docker.io/fluxcd/kustomize-controller
      - docker.io/fluxcd/notification-controller
      - docker.io/fluxcd/source-controller
      - docker.io/fluxcd/source-watcher
    semver: "<3"
    starts: []

  # The Flux Operator starts what a FluxInstance or a ResourceSet says.
  - image: ghcr.io/controlplaneio-fluxcd/flux-operator
    semver: "<1"
    starts: []

  # Argo CD and Argo Rollouts make pods only from manifests.
  - image: quay.io/argoproj/argocd
    semver: ">=2, <4"
    starts: []
  - image: quay.io/argoproj/argo-rollouts
    semver: "^1"
    starts: []

  # Argo Workflows: workflow/controller/config.go. Its server only submits workflows.
  - image: quay.io/argoproj/workflow-controller
    semver: ">=3.4, <4.2"
    defaults: ["quay.io/argoproj/argoexec:${tag}"]
  - image: quay.io/argoproj/argocli
    semver: ">=3.4, <4.2"
    starts: []

  # Argo Events: ARGO_EVENTS_IMAGE names its own image, and its ConfigMap those of the event bus.
  - image: quay.io/argoproj/argo-events
    semver: ">=1.8, <1.10"
    starts: []

  # GitHub's runner scale sets: main.go. A listener runs the controller's image, and a runner that of its template.
  - image: ghcr.io/actions/gha-runner-scale-set-controller
    semver: ">=0.9, <0.15"
    starts: []

  # Crossplane: internal/controller/pkg. A manifest names a package, but not the packages that it depends on.
  # Its chart can install packages without any resource, so the list is always left for the user to complete.
  - image: [xpkg.crossplane.io/crossplane/crossplane, xpkg.upbound.io/crossplane/crossplane]
    semver: ">=1.15, <3"
    starts: ["${package}:${version}"]
    resources:
      - kind: [Provider.pkg.crossplane.io, Configuration.pkg.crossplane.io, Function.pkg.crossplane.io]
        doubt: it installs the packages that this one depends on, and what they compose may start more
