# Three replicas on a store in S3. The secret stowage-s3 has STOWAGE_STORE and the AWS_* variables.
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
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: stowage
        namespace: stowage
      spec:
        replicas: 3
        template:
          spec:
            containers:
              - name: stowage
                # Each transfer out of the bucket takes about 1 MB.
                resources:
                  limits: {memory: 2Gi}
                envFrom:
                  - secretRef: {name: stowage-s3}
                env:
                  - name: STOWAGE_STORE
                    $patch: delete
                  # Pushed and imported blobs wait here until they are verified.
                  - name: XDG_CACHE_HOME
                    value: /store
            volumes:
              - name: store
                persistentVolumeClaim: null
                emptyDir: {}
