# One job on a cluster of its own. `dist-smmcl submit --kubernetes --dry-run` writes one that is sized for your data.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: smmcl-job
  labels: {app.kubernetes.io/name: dist-smmcl}
spec:
  job:
    spec:
      restartPolicy: Never # the runner retries by itself
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: dist-smmcl
          command:
            - python
            - -m
            - dist_smmcl.submission.runner
            - | # the keys of a job file
              {
                "views": ["s3://my-bucket/images.npy", "s3://my-bucket/texts.npy"],
                "labels": ["s3://my-bucket/seeds.csv"],
                "store": "s3://my-bucket/store.zarr",
                "out": "s3://my-bucket/labels.parquet"
              }
            - --ending
            - /dev/termination-log
            - --workers
            - "2"
          envFrom:
            - secretRef: {name: s3}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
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
              securityContext: *container-security
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: smmcl-job # must equal metadata.name, which kustomize's namePrefix does not see to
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
              resources:
                requests: {cpu: "1", memory: 4352Mi}
                limits: {memory: 4352Mi}
              securityContext: *container-security
