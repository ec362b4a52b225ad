apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
labels:
  - pairs:
      app.kubernetes.io/name: stowage
    includeSelectors: true
resources:
  - namespace.yaml
  - claim.yaml
  - deployment.yaml
  - service.yaml
