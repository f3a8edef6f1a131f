# The pod has keepwarm's labels, so the app's Service sends it no traffic.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keepwarm
spec:
  template:
    spec:
      containers:
        - name: keepwarm
        - name: app
          image: app
          # The app's usual settings. Only its Redis address differs; keep its own password in it.
          envFrom:
            - secretRef: {name: app}
          env:
            - {name: REDIS_URL, value: "redis://127.0.0.1:6380"}
          readinessProbe:
            tcpSocket: {port: 8000}
          # It runs as the pod's user, 65532, unless you set runAsUser here.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
