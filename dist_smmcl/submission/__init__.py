"""Handing a job to a Dask scheduler or to Kubernetes."""
