apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: keepwarm
  # Add the label that your Prometheus selects by, such as kube-prometheus-stack's `release`.
  labels: {app.kubernetes.io/name: keepwarm}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: keepwarm}
  endpoints:
    - {port: http, interval: 15s}
