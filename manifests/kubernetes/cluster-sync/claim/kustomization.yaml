# Runs `stowage cluster sync` beside a server whose store is the claim stowage-store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
resources:
  - ../role
  - cronjob.yaml
