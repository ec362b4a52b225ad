apiVersion: batch/v1
kind: CronJob
metadata:
  name: stowage-cluster-sync
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      # A job that cannot start must not hold up the later ones for ever.
      activeDeadlineSeconds: 1800
      template:
        metadata:
          labels:
            # With the server's name, the service would send requests to this pod.
            app.kubernetes.io/name: stowage-cluster-sync
        spec:
          serviceAccountName: stowage-cluster-sync
          restartPolicy: Never
          # A service named stowage would set variables that start with STOWAGE_.
          enableServiceLinks: false
          # The server's node has the volume attached, and has the image.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      app.kubernetes.io/name: stowage
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: sync
              image: localhost/stowage:0.3.0
              imagePullPolicy: IfNotPresent
              args: [cluster, sync]
              env:
                - name: STOWAGE_STORE
                  value: /store
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {cpu: "1", memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: store
                  mountPath: /store
          volumes:
            - name: store
              persistentVolumeClaim:
                claimName: stowage-store
