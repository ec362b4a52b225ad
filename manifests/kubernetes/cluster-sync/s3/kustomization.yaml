# Runs `stowage cluster sync` beside the overlay s3. The keys in the secret stowage-s3 must allow writing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../claim
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: stowage-cluster-sync
        namespace: stowage
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                  - name: sync
                    envFrom:
                      - secretRef: {name: stowage-s3}
                    env:
                      - name: STOWAGE_STORE
                        $patch: delete
                      - name: XDG_CACHE_HOME
                        value: /store
                volumes:
                  - name: store
                    persistentVolumeClaim: null
                    emptyDir: {}
