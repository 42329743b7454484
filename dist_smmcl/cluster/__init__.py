"""Running block tasks on Dask: engines, the memory plan, exchanges and distributed solves."""
