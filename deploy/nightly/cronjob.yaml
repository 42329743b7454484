# Runs notebooks/relabel.ipynb every night, with parameters.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: smmcl-nightly
  labels: {app.kubernetes.io/name: dist-smmcl}
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 2 # each attempt resumes from the store
      activeDeadlineSeconds: 82800 # a run that hangs must not forbid all later ones
      template:
        metadata:
          labels: {app.kubernetes.io/name: dist-smmcl}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: notebook
              image: dist-smmcl
              command:
                - papermill
                - /opt/notebooks/relabel.ipynb
                - /tmp/relabel.ipynb
                - --parameters_file
                - /etc/dist-smmcl/parameters.yaml
                - --log-output
                - --no-progress-bar
              envFrom:
                - secretRef: {name: s3}
              volumeMounts:
                - {name: parameters, mountPath: /etc/dist-smmcl, readOnly: true}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
          volumes:
            - name: parameters
              configMap: {name: nightly-parameters}
