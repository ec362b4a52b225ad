apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stowage
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stowage
