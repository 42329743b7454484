# The parameters of notebooks/relabel.ipynb, for nightly.sh. Relative paths start from this file's folder.
views: [wine/chemistry.csv, wine/phenols.csv]
labels: [wine/seeds.csv]
store: wine/nightly.zarr
out: wine/labels-nightly.csv
report: wine/report.html
to_label: wine/to-label.csv
# max_accuracy_drop: 0.02 # once the labels include an audit
max_changed: 0.1
keep_runs: 14
