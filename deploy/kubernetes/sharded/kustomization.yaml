# Three shards of two replicas each. For another number, copy a folder and change N in every I/N.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../config, ../service, "0", "1", "2"]
