# Two pods, each with keepwarm and one more instance of your app.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes/service, ../kubernetes/replicas]
patches:
  - path: app.yaml
images:
  # Set newName and newTag to your app's image.
  - {name: app, newName: app, newTag: latest}
configMapGenerator:
  - name: keepwarm
    files: [config/hotkeys.yaml, config/hot.txt]
    options:
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: keepwarm}
