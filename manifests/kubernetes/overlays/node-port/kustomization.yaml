# Reached on port 30500 of every node.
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
        type: NodePort
        ports:
          - port: 5000
            nodePort: 30500
