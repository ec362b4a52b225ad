# Kubernetes fills in a token that lasts until this secret is deleted.
apiVersion: v1
kind: Secret
metadata:
  name: stowage-cluster-sync
  annotations:
    kubernetes.io/service-account.name: stowage-cluster-sync
type: kubernetes.io/service-account-token
