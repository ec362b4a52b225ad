apiVersion: apps/v1
kind: Deployment
metadata:
  name: stowage
spec:
  replicas: 1
  # The volume attaches to one node at a time.
  strategy:
    type: Recreate
  template:
    spec:
      automountServiceAccountToken: false
      # A service named stowage would set variables that start with STOWAGE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 310
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: stowage
          # Loaded onto the nodes by hand, since there is no registry to pull it from yet.
          image: localhost/stowage:0.3.0
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --wait-for-store
            - --tls-cert=/state/tls.crt
            - --tls-key=/state/tls.key
            - --stop-delay=5
          env:
            - name: STOWAGE_STORE
              value: /store
          ports:
            - name: https
              containerPort: 5000
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "4", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: store
              mountPath: /store
            - name: state
              mountPath: /state
              readOnly: true
      volumes:
        - name: store
          persistentVolumeClaim:
            claimName: stowage-store
        - name: state
          secret:
            secretName: stowage-state
            defaultMode: 0440
