apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keepwarm
  labels: {app.kubernetes.io/name: keepwarm}
spec:
  maxUnavailable: 1
  # While Redis is away no pod is ready, and that must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: keepwarm}
