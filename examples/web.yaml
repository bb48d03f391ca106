apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    kubernetes.civo.com/server-timeout: 120s
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
