apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../replicas]
nameSuffix: "-2"
labels:
  - {pairs: {keepwarm-shard: "2"}, includeSelectors: true}
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: KEEPWARM_SHARD, value: 2/3}
