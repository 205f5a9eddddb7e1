"""Training on one molecule, and pretraining on several. The loss is the energy itself."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qgt_core import Array, InputError, QgtWarning, TooLargeError, hooks
from qgt_core.runs.resources import require_memory
from qgt_mqt.checkpoints import Checkpoint
from qgt_mqt.descent import EPOCH_STEPS, Task, descend
from qgt_mqt.domain import Domain
from qgt_mqt.energy import SectorHamiltonians, serial_libraries
from qgt_mqt.head import fit_head, shortfalls
from qgt_mqt.model import MQT, Encoder
from qgt_mqt.orbitals import Gauge
from qgt_mqt.scans import Scan, load_scan
from qgt_mqt.settings import Settings

_FEATURES = (16, 32, 64, 96, 128)  # By the dimension of the frames.
_GEOMETRIES_PER_FEATURE = (0, 3, 4, 5, 6)
_MAX_FRAMES = 10_000
_CHECKS = 48
_POOR_ERROR = 0.8  # mHa; half of chemical accuracy, as the checks may miss the worst place.
_SHAPE = ("preset", "width", "layers", "features")


def _by_dimension(table: Sequence[int], domain: Domain) -> int:
    return table[min(domain.dimension, len(table) - 1)]


@dataclass
class _Problem:
    """A molecule's training geometries, sorted along their widest axis, and Hamiltonians."""

    domain: Domain
    gauge: Gauge
    geometries: Array
    hamiltonians: SectorHamiltonians

    @classmethod
    def of(cls, scan: Scan, domain: Domain, settings: Settings) -> "_Problem":
        added = settings.added
        if added is None and scan.name is not None:
            added = 0  # The gaps between the paper's training points hold its test points.
        elif added is None:
            wanted = _by_dimension(_GEOMETRIES_PER_FEATURE, domain) * settings.feature_count
            added = max(wanted - len(domain.frames), wanted // 3)
        domain = domain.filled(added, np.random.default_rng([settings.seed, 0, 0]))
        geometries = domain.geometries
        if domain.dimension:
            geometries = geometries[np.argsort(domain.coordinates(geometries)[:, 0])]
        gauge = Gauge.fixed_at(scan.molecule, domain.reference)
        return cls(domain, gauge, geometries, SectorHamiltonians(gauge, geometries))

    def task(self, settings: Settings) -> Task:
        inputs, numbers = self.domain.inputs(self.geometries), self.gauge.molecule.numbers
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed + 1)
            return Task(numbers, inputs, self.hamiltonians, settings.feature_count)


def _start(
    scans: Sequence[Scan], init: Encoder | None, choices: dict[str, Any]
) -> tuple[Encoder, list[_Problem], Checkpoint]:
    """Settle the settings, announce the run, and build what the loops need."""
    choices = {name: value for name, value in choices.items() if value is not None}
    inherited = {} if init is None else {name: getattr(init.settings, name) for name in _SHAPE}
    for name, fixed in inherited.items():
        if choices.setdefault(name, fixed) != fixed:
            raise InputError(f"The encoder given in --init has {name} {fixed}. Leave out --{name}.")
    settings = Settings(**choices)
    if (most := max(len(scan.bohr) for scan in scans)) > _MAX_FRAMES:
        raise TooLargeError(
            f"{most:,} frames are more than the {_MAX_FRAMES:,} that training takes. Keep a sample "
            "of them; a few hundred are enough to mark out a region."
        )
    domains = [Domain.around(scan.bohr, scan.molecule.numbers) for scan in scans]
    if settings.features is None:
        settings = replace(settings, features=max(_by_dimension(_FEATURES, d) for d in domains))
    for scan in scans:
        require_memory(
            Task.memory(scan.molecule, settings),
            f"The network for {scan.molecule}",
            "Lower --width, --layers or --features.",
        )
    encoder = Encoder.fresh(settings)
    if init is not None:
        encoder.take(init.arrays())
    molecules = [asdict(scan.molecule) for scan in scans]
    hooks().qgt_run_started(model="mqt", settings=asdict(settings) | {"molecules": molecules})
    problems = [_Problem.of(*pair, settings) for pair in zip(scans, domains, strict=True)]
    data = [(problem.geometries, problem.gauge.orbitals) for problem in problems]
    return encoder, problems, Checkpoint(asdict(settings), molecules, data, encoder.arrays())


def _reporter(earlier_epochs: int = 0) -> Callable[[int, float], None]:
    return lambda epoch, energy: hooks().qgt_epoch_finished(
        model="mqt", epoch=earlier_epochs + epoch, metrics={"energy": energy}
    )


def _scan(source: Scan | str | Path) -> Scan:
    return source if isinstance(source, Scan) else load_scan(source)


def train(source: Scan | str | Path, *, init: Encoder | None = None, **settings: Any) -> MQT:
    """Learn a molecule's ground state over the region that its frames span.

    Args:
        source: A scan, an XYZ file, or "H2", "LiH", "BeH2" or "H4".
        init: A trained encoder to start from. It is not changed.
        settings: See :class:`qgt_mqt.Settings`.
    """
    scan, epochs, started = _scan(source), 0, time.perf_counter()
    with serial_libraries():
        encoder, (problem,), first = _start([scan], init, settings)
        chosen, task, second = encoder.settings, problem.task(encoder.settings), first.then("head")
        if encoder.network is not None and chosen.steps:
            descend(encoder.network, [task], chosen, first, _reporter())
            epochs = math.ceil(chosen.steps / EPOCH_STEPS)
        features = encoder.features(problem.domain, scan.molecule.numbers, problem.geometries)
        states = task(torch.from_numpy(features)).detach().numpy()
        whitening, head, settled = fit_head(
            features, states, problem.hamiltonians, chosen.head_steps, second, _reporter(epochs)
        )
        model = MQT(encoder, problem.domain, problem.gauge, whitening, head, scan.name)
        model.data_hash, model.file_unit = scan.content_hash, scan.file_unit
        model.metrics = _metrics(model) | {"settled": settled}
    model.metrics["seconds"] = time.perf_counter() - started
    _warn_if_poor(model)
    first.discard()
    second.discard()
    hooks().qgt_run_finished(model="mqt", metrics=model.metrics)
    return model


def _warn_if_poor(model: MQT) -> None:
    error, steps = model.metrics["estimated_error_mha"], model.encoder.settings.head_steps
    if error > _POOR_ERROR:
        problem = f"is at least {error:.3g} mHa too high between the frames"
        option = "--features and --added"
    elif steps and not model.metrics["settled"]:
        problem, option = f"was still falling after {steps:,} steps", "--head-steps"
    else:
        return
    warnings.warn(
        f"The energy {problem}, so some energies may miss chemical accuracy. Raise {option}; or, "
        "if two states cross between the frames, train on each side separately.",
        QgtWarning,
        stacklevel=3,
    )


def _metrics(model: MQT) -> dict[str, Any]:
    """Sizes, and the worst error found at fresh geometries. The weights are final by now."""
    domain, rng = model.domain, np.random.default_rng([model.encoder.settings.seed, 0, 1])
    checks = np.concatenate([domain.between(_CHECKS, rng), domain.reference[None]])
    aligned = domain.align(checks)
    errors = shortfalls(model.amplitudes(aligned), SectorHamiltonians(model.gauge, aligned), rng)
    return {
        "frames": len(domain.frames),
        "added": len(domain.added),
        "dimension": domain.dimension,
        "qubits": 2 * model.molecule.orbitals,
        "amplitudes": model.sector.size,
        "estimated_error_mha": 1e3 * float(errors.max()),
    }


def pretrain(sources: Sequence[Scan | str | Path], **settings: Any) -> Encoder:
    """An encoder trained on several molecules in turn, to pass to :func:`train` as ``init``.

    Each molecule has a head of its own, which is not kept. Each gets ``steps`` steps.
    """
    if not sources or settings.get("preset") == "polynomial":
        raise InputError(
            "Pretraining needs a molecule and a network: --preset default or classical."
        )
    with serial_libraries():
        encoder, problems, checkpoint = _start([_scan(s) for s in sources], None, settings)
        tasks = [problem.task(encoder.settings) for problem in problems]
        assert encoder.network is not None
        descend(encoder.network, tasks, encoder.settings, checkpoint, _reporter())
    checkpoint.discard()
    hooks().qgt_run_finished(model="mqt", metrics={"steps": encoder.settings.steps})
    return encoder
