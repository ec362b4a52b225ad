# An account that may list what a cluster uses, and do nothing else.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
resources:
  - role.yaml
  - account.yaml
