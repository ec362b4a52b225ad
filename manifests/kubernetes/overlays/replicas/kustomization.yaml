# Several replicas on one shared volume, such as NFS or CephFS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
resources:
  - ../node-port
  - budget.yaml
patches:
  - patch: |
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: stowage-store
      spec:
        accessModes: [ReadWriteMany]
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: stowage
      spec:
        # An upload lives on the replica that began it.
        sessionAffinity: ClientIP
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: stowage
      spec:
        replicas: 2
        strategy:
          type: RollingUpdate
          rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
        template:
          spec:
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: stowage
