"""The noise model against real shots from Aquila, each experiment left out of the fit in turn.

python tests/benchmarks/aquila_noise.py FOLDER [FIGURE.png]

FOLDER holds four experiments of github.com/QuEraComputing/bloqade-analog-examples, each as a list
of tasks. The fit is to the distribution of the number of excited atoms. The target is a smaller
RMS gap in the mean excitation than that of ideal dynamics on every one.
"""

import gzip
import json
import sys
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import binom

from qgt_braket import AtomNoise, Schedule
from qgt_braket.atoms.limits import AQUILA_RAMPS

# The fitted constants. Each has Aquila's published value, and how far it may plausibly be off.
PRIOR = {
    "position": (0.2, 0.1),
    "detuning": (1.0, 0.5),
    "rabi_bias": (0.0, 0.5),
    "detuning_bias": (0.0, 1.0),
    "dephasing": (0.125, 0.125),
    "false_excited": (0.05, 0.05),
    "missed_excited": (0.1, 0.05),
}
CENTRE, WIDTH = np.array([*PRIOR.values()]).T
EXPECTED_GAP = 0.005  # How much one experiment's RMS gap weighs against one width of the prior.
NO_NOISE = AtomNoise(*[0] * 8)
SHOWN = "multi-qubit-blockaded"


def read_task(task):
    """The schedule of one cluster of atoms, and how often 0, 1, ... of them read as excited."""
    clusters = {}
    for site in sorted(
        task["parallel_decoder"]["mapping"], key=lambda s: s["cluster_location_index"]
    ):
        clusters.setdefault(tuple(site["cluster_index"]), []).append(site["global_location_index"])
    atoms = np.array([*clusters.values()])
    pre, post = (np.array([[*map(int, s)] for s in task[key]])[:, atoms] for key in ("pre", "post"))
    waves = {k: v["global"] for k, v in task["program"]["effective_hamiltonian"]["rydberg"].items()}
    times = np.unique(np.round(np.concatenate([wave["times"] for wave in waves.values()]), 12))
    rabi, phase, detuning = (
        np.interp(times, waves[key]["times"], waves[key]["values"])
        for key in ("rabi_frequency_amplitude", "rabi_frequency_phase", "detuning")
    )
    sites = 1e6 * np.array(task["program"]["lattice"]["sites"])[atoms[0]]
    fields = (rabi / 1e6, phase, detuning / 1e6, 0 * times, np.zeros(len(sites)))
    counts = np.bincount((1 - post[pre.all(axis=2)]).sum(axis=1), minlength=len(sites) + 1)
    return Schedule(sites, 1e6 * times, *fields), counts / counts.sum()


class Experiment:
    def __init__(self, path):
        tasks = json.loads(gzip.decompress(path.read_bytes()))
        self.name = path.name.removesuffix("-job.json.gz")
        self.schedules, measured = zip(*map(read_task, tasks), strict=True)
        self.measured, self.atoms = np.array(measured), len(self.schedules[0].sites)
        self.axis = [float(*task["metadata"].values()) for task in tasks]
        self.draws = {2: 48, 7: 6}.get(self.atoms, 3)

    def excitation(self, noise, draws, ramps=AQUILA_RAMPS):
        """For each task, the chances of 0, 1, ... excited atoms, from fixed random numbers."""
        rng = np.random.default_rng(0)
        excited = np.bitwise_count(np.arange(2**self.atoms))
        chances = (noise.probabilities(s.as_driven(ramps), draws, rng) for s in self.schedules)
        return np.array([np.bincount(excited, each.mean(axis=0)) for each in chances])

    @cache  # noqa: B019
    def dynamics(self, *constants, times=1):
        return self.excitation(
            AtomNoise(**dict(zip(PRIOR, constants, strict=False))), times * self.draws
        )

    @cached_property
    def slopes(self):
        steps = np.diag(WIDTH[:-2]) / 2
        ends = [self.dynamics(*CENTRE[:-2] + s) - self.dynamics(*CENTRE[:-2] - s) for s in steps]
        return np.stack(ends, axis=-1) / WIDTH[:-2]

    def model(self, constants, times=1):
        """What is read. While fitting, the chain of 11 atoms is linear in the constants."""
        if self.atoms > 7 and times == 1:
            excited = self.dynamics(*CENTRE[:-2]) + self.slopes @ (constants - CENTRE)[:-2]
        else:
            excited = self.dynamics(*constants[:-2], times=times)
        n, (false, missed) = self.atoms, constants[-2:]
        kept = (binom.pmf(range(k + 1), k, 1 - missed) for k in range(n + 1))
        added = (binom.pmf(range(n - k + 1), n - k, false) for k in range(n + 1))
        return excited @ np.array([*map(np.convolve, kept, added)])

    def mean(self, chances):
        """The mean excitation of an atom in each task."""
        return chances @ np.arange(self.atoms + 1) / self.atoms

    def gap(self, predicted):
        return np.sqrt(np.mean(self.mean(predicted - self.measured) ** 2))


def fit(experiments):
    """The shared constants. Each experiment has its own detuning bias, which is left behind."""
    drifts = np.eye(len(PRIOR))[[*PRIOR].index("detuning_bias")]
    centre = np.concatenate([CENTRE[drifts == 0], np.zeros(len(experiments))])
    width = np.concatenate([WIDTH[drifts == 0], np.full(len(experiments), WIDTH @ drifts)])

    def constants(free, bias=0.0):
        return np.insert(free[: len(PRIOR) - 1], drifts.argmax(), bias)

    def residuals(free):
        both = zip(experiments, free[-len(experiments) :], strict=True)
        gaps = [
            np.ravel(e.model(constants(free, bias)) - e.measured) / e.measured.size**0.5
            for e, bias in both
        ]
        return np.concatenate([np.concatenate(gaps) / EXPECTED_GAP, (free - centre) / width])

    lowest = np.where(centre > 0, 0, -np.inf)
    return constants(
        least_squares(residuals, centre, bounds=(lowest, np.inf), x_scale=width, ftol=1e-3).x
    )


def draw(experiment, ideal, model, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(experiment.axis, experiment.mean(ideal), "--", color="0.5", label="Ideal dynamics")
    axes.plot(
        experiment.axis, experiment.mean(model), color="C0", label="Noise model, fitted elsewhere"
    )
    axes.plot(
        experiment.axis, experiment.mean(experiment.measured), "o", color="k", ms=4, label="Aquila"
    )
    axes.set(xlabel="Time at full drive (µs)", ylabel="Mean excitation", ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main(folder, figure=None):
    experiments = [Experiment(path) for path in sorted(Path(folder).glob("*.json.gz"))]
    print(f"{'left out':34} atoms  ideal  model       {' '.join(PRIOR)}")
    for left_out in experiments:
        constants = fit([other for other in experiments if other is not left_out])
        curves = left_out.excitation(NO_NOISE, 1, ramps=()), left_out.model(constants, times=8)
        ideal, model = map(left_out.gap, curves)
        verdict = "pass" if model < ideal else "miss"
        print(
            f"{left_out.name:34} {left_out.atoms:5} {ideal:6.3f} {model:6.3f} {verdict} ",
            constants.round(3),
        )
        if figure and left_out.name == SHOWN:
            draw(left_out, *curves, figure)
    print("fitted on all four:", dict(zip(PRIOR, fit(experiments).round(3).tolist(), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
