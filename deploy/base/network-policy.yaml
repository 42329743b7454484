# Dask runs any code that it is sent, so only the project's own pods and the operator may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dist-smmcl
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: dist-smmcl}
  policyTypes: [Ingress]
  ingress:
    - from: # on any port, since workers listen on random ones
        - podSelector:
            matchLabels: {app.kubernetes.io/name: dist-smmcl}
    - from: # the operator asks the scheduler which workers to retire
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {port: 8786}
        - {port: 8787}
