"""A real dask scheduler with worker processes, all on the loopback interface."""

import subprocess
import sys
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"


@contextmanager
def loopback_cluster(workers):
    """Yields the scheduler's address and the worker processes, which have one thread each."""
    from distributed import Client, LocalCluster

    with LocalCluster(
        n_workers=0, host=LOOPBACK, protocol="tcp", dashboard_address=f"{LOOPBACK}:0"
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", LOOPBACK]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", f"{LOOPBACK}:0"]
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(workers)]
        try:
            with Client(address, set_as_default=False) as client:
                if workers:
                    client.wait_for_workers(workers, timeout=300)
            yield address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()
