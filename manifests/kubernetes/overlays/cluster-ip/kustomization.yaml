# Reached from pods, and from nodes by the service's address.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: stowage
      spec:
        type: ClusterIP
