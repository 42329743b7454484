apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dist-smmcl
resources: [cronjob.yaml]
images:
  - {name: dist-smmcl, newName: registry.example.com/dist-smmcl, newTag: 0.1.0} # your image
configMapGenerator:
  - {name: nightly-parameters, files: [parameters.yaml]}
