"""Run qgt jobs on a dask.distributed cluster."""

from qgt_dask.executor import DaskExecutor

__all__ = ["DaskExecutor"]
