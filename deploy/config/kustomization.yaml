apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: keepwarm
    files: [hotkeys.yaml, hot.txt]
    options:
      # With a hash in the name every edit would restart the pods. They reload by themselves.
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: keepwarm}
