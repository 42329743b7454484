# The parameters of notebooks/relabel.ipynb.
views: [s3://my-bucket/images.npy, s3://my-bucket/texts.npy]
labels: [s3://my-bucket/seeds.csv]
store: s3://my-bucket/store.zarr
out: s3://my-bucket/labels.parquet
report: s3://my-bucket/report.html
to_label: s3://my-bucket/to-label.csv
# max_accuracy_drop: 0.02 # once the labels include an audit
max_changed: 0.1
keep_runs: 14
# scheduler: tcp://smmcl-scheduler:8786 # to compute on deploy/cluster instead of in the CronJob's pod
