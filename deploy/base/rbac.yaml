# The pods need no access to the API and get no token. These roles are for whoever starts them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dist-smmcl-submitter # `dist-smmcl submit --kubernetes` and `dist-smmcl job`
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dist-smmcl-deployer # `kubectl apply -k` of deploy/cluster and deploy/nightly
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [create, get, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, patch, delete]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dist-smmcl-submitter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dist-smmcl-deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dist-smmcl-submitter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dist-smmcl-submitter}
subjects:
  - {kind: ServiceAccount, name: dist-smmcl-submitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dist-smmcl-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dist-smmcl-deployer}
subjects:
  - {kind: ServiceAccount, name: dist-smmcl-deployer}
