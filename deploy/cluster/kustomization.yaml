apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dist-smmcl
resources: [daskcluster.yaml]
images:
  - {name: dist-smmcl, newName: registry.example.com/dist-smmcl, newTag: 0.1.0} # your image
