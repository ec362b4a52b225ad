# Reached on an address of its own, with each client's own address in the log.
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
        type: LoadBalancer
        externalTrafficPolicy: Local
