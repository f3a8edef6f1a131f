apiVersion: v1
kind: Service
metadata:
  name: keepwarm
  labels: {app.kubernetes.io/name: keepwarm}
spec:
  selector: {app.kubernetes.io/name: keepwarm}
  # The status page is needed most when Redis is away, which is when no pod is ready.
  publishNotReadyAddresses: true
  # The page compares each reading with the last, so they should come from one pod.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 9464, targetPort: http}
