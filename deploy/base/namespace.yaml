apiVersion: v1
kind: Namespace
metadata:
  name: dist-smmcl
  labels:
    pod-security.kubernetes.io/enforce: restricted
