"""Run qgt jobs on a dask.distributed cluster."""
