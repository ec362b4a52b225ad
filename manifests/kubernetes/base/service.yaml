# The overlays set its type.
apiVersion: v1
kind: Service
metadata:
  name: stowage
spec:
  ports:
    - name: https
      port: 5000
      targetPort: https
