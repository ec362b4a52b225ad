apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stowage-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
