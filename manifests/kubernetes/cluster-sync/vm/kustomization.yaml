# The account and its token for a repository VM, where systemd/stowage-cluster-sync@.timer runs the command.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
resources:
  - namespace.yaml
  - ../role
  - token.yaml
