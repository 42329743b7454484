# Applied once, by an administrator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dist-smmcl
resources: [namespace.yaml, rbac.yaml, network-policy.yaml]
