"""A Rydberg sweep on fast, Braket's analog simulator and pulser-simulation, at equal error.

    python tests/benchmarks/pulses.py [--side 4] [--pulser PYTHON] [--skip-braket]

Times are CPU seconds on one thread. The peers' are those of their solvers alone, with default
settings and their operators already built; fast's is a whole call. An error is the largest in any
<Z_i Z_j>, against fast at tolerance 1e-9. The exit status is 1 if a ratio is below 10.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

os.environ["OMP_NUM_THREADS"] = os.environ["QGT_THREADS"] = "1"

import numpy as np

from qgt_braket import Schedule
from qgt_core import Correlators, execute, get_backend
from qgt_core.states import basis_bits

C6 = 5.42e6


def sweep(side):
    """A square of atoms 9 um apart, driven for 1 us while the detuning crosses zero."""
    sites, zeros = 9.0 * np.indices((side, side)).reshape(2, -1).T, np.zeros(4)
    times, rabi = np.array([0, 0.15, 0.85, 1]), np.array([0, 8.0, 8, 0])
    detuning = np.array([-10.0, -10, 10, 10])
    return Schedule(sites, times, rabi, zeros, detuning, zeros, np.zeros(side**2))


def fast(schedule, tolerance=None):
    job, backend = ([schedule.program()], Correlators()), get_backend("fast", tolerance=tolerance)
    start = time.process_time()
    (result,) = execute(*job, backend=backend)
    return time.process_time() - start, result.values[..., 2, 2]


def products(probabilities):
    n = len(probabilities).bit_length() - 1
    spins = 1.0 - 2.0 * basis_bits(np.arange(1 << n), n)
    return spins.T @ (probabilities[:, None] * spins)


def braket(schedule):
    from braket.analog_hamiltonian_simulator.rydberg import rydberg_simulator, scipy_solver
    from braket.devices import LocalSimulator

    seen, build = {}, scipy_solver._get_ops_coefs

    def built(*arguments):
        operators = build(*arguments)
        seen["start"] = time.process_time()
        return operators

    def sampled(state, shots):  # It offers only samples, so its state is taken on the way.
        seen["seconds"], seen["state"] = time.process_time() - seen["start"], state
        return np.eye(1, len(state), dtype=int)[0]

    with (
        mock.patch.object(scipy_solver, "_get_ops_coefs", built),
        mock.patch.object(rydberg_simulator, "sample_state", sampled),
    ):
        LocalSimulator("braket_ahs").run(schedule.native(), shots=1)
    return seen["seconds"], products(np.abs(seen["state"]) ** 2)


def pulser(schedule, python):
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder, "job.npz"), Path(folder, "answer.npz")
        np.savez(job, c6=C6, **vars(schedule))
        subprocess.run(
            [python, Path(__file__).with_name("pulses_pulser.py"), job, answer], check=True
        )
        with np.load(answer) as found:
            return float(found["seconds"]), products(found["probabilities"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=4, help="of the square; 4 or more")
    parser.add_argument("--pulser", default=sys.executable, help="a Python with pulser-simulation")
    parser.add_argument("--skip-braket", action="store_true", help="it takes two minutes")
    options = parser.parse_args()
    schedule, ratios = sweep(options.side), []
    truth = fast(schedule, 1e-9)[1]
    runs = {tolerance: fast(schedule, tolerance) for tolerance in (1e-2, 1e-4, 1e-7)}
    ours = [(seconds, np.abs(found - truth).max()) for seconds, found in runs.values()]
    for tolerance, (seconds, error) in zip(runs, ours, strict=True):
        print(f"fast, tolerance {tolerance:g}: {seconds:.3g} s, error {error:.1e}")
    peers = [("pulser-simulation", lambda s: pulser(s, options.pulser)), ("braket", braket)]
    for name, peer in peers[: 2 - options.skip_braket]:
        seconds, found = peer(schedule)
        error = np.abs(found - truth).max()
        ratios.append(seconds / min(own for own, gap in ours if gap <= error))
        print(f"{name}: {seconds:.3g} s, error {error:.1e}; fast is {ratios[-1]:.3g} x as quick")
    return min(ratios) < 10


if __name__ == "__main__":
    sys.exit(main())
