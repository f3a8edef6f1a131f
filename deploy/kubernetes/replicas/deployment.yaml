apiVersion: apps/v1
kind: Deployment
metadata:
  name: keepwarm
  labels: {app.kubernetes.io/name: keepwarm}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: keepwarm}
  template:
    metadata:
      labels: {app.kubernetes.io/name: keepwarm}
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service named redis would set REDIS_PORT to a URL, for any ${REDIS_PORT} in the config.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: keepwarm}
      containers:
        - name: keepwarm
          image: keepwarm
          args: [run]
          env:
            - {name: KEEPWARM_LOG_FORMAT, value: json}
          envFrom:
            - secretRef: {name: keepwarm}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # A restart does not fix Redis, so liveness does not depend on it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # No CPU limit: throttling would slow a cutover, and could outlast a lock's lease.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted with subPath is never updated.
            - {name: config, mountPath: /etc/keepwarm, readOnly: true}
      volumes:
        - name: config
          configMap: {name: keepwarm}
