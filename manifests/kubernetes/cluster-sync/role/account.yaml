apiVersion: v1
kind: ServiceAccount
metadata:
  name: stowage-cluster-sync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stowage-cluster-sync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stowage-cluster-sync
subjects:
  - kind: ServiceAccount
    name: stowage-cluster-sync
