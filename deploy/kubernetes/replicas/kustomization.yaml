apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, disruption-budget.yaml]
images:
  # Set newName and newTag to the image that you built from deploy/Dockerfile and pushed.
  - {name: keepwarm, newName: keepwarm, newTag: 0.1.0}
