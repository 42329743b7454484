# A standing cluster, at tcp://smmcl-scheduler.dist-smmcl:8786.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: smmcl
  labels: {app.kubernetes.io/name: dist-smmcl}
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: dist-smmcl
          command: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
            periodSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: smmcl # must equal metadata.name, which kustomize's namePrefix does not see to
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: *pod-security
      containers:
        - name: worker
          image: dist-smmcl
          command: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard, --memory-limit, 4GiB]
          envFrom:
            - secretRef: {name: s3}
          # The 2 GiB above Dask's limit are for the driver of a submitted job, which runs beside a worker.
          resources:
            requests: {cpu: "1", memory: 6Gi}
            limits: {memory: 6Gi}
          securityContext: *container-security
