# Several replicas, each on a copy of the store in its node's /srv/stowage.
# Label those nodes with stowage/store=true.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../replicas
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: stowage-store
        namespace: stowage
  # No stricter level lets a pod mount a host's folder.
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: stowage
        labels:
          pod-security.kubernetes.io/enforce: privileged
          pod-security.kubernetes.io/warn: privileged
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: stowage
        namespace: stowage
      spec:
        template:
          spec:
            nodeSelector:
              stowage/store: "true"
            containers:
              - name: stowage
                volumeMounts:
                  - mountPath: /store
                    readOnly: true
            volumes:
              - name: store
                persistentVolumeClaim: null
                hostPath: {path: /srv/stowage, type: Directory}
