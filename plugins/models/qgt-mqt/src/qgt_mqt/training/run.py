"""Training on one molecule, and pretraining on several. The loss is the energy itself."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qgt_core import Array, InputError, Progress, QgtWarning, TooLargeError, hooks
from qgt_core.cache import content_key, current_cache, pinned_source
from qgt_core.executors import resumable_map
from qgt_core.runs.checkpoints import Checkpoint
from qgt_core.runs.resources import require_memory
from qgt_mqt.chemistry.casscf.space import CasscfSpace, likeness
from qgt_mqt.chemistry.casscf.starts import chosen_start
from qgt_mqt.chemistry.casscf.survey import survey
from qgt_mqt.chemistry.hamiltonians import ExactSolver, SectorHamiltonian, serial_libraries
from qgt_mqt.chemistry.integrals import AtomicOrbitals, Integrals
from qgt_mqt.chemistry.molecule import Molecule
from qgt_mqt.chemistry.orbitals import Gauge
from qgt_mqt.geometry.distances import spread_out
from qgt_mqt.geometry.domain import Domain
from qgt_mqt.geometry.labelling import Placement
from qgt_mqt.network.encoder import Encoder
from qgt_mqt.scans import Scan, load_scan
from qgt_mqt.settings import NETWORK_PRESETS, Settings
from qgt_mqt.surface.model import MQT, gauge_type
from qgt_mqt.surface.span import Span
from qgt_mqt.training.descent import EPOCH_STEPS, Task, descend
from qgt_mqt.training.head import fit_head
from qgt_mqt.training.search import Search

_FEATURES = (16, 32, 64, 96, 128)  # By the dimension of the frames.
_GEOMETRIES_PER_FEATURE = (0, 3, 4, 5, 6)
_CASSCF_GEOMETRIES = (1, 20, 28, 36, 48)
_MAX_FRAMES = 10_000
_VECTORS_HELD = 12
_HEAD_WORK = 60_000_000  # Amplitudes that the head's steps may pass over in all.
_UNUSED = 2e-6  # A direction this weak in the head is worth under 1e-10 Hartree.
_KEPT_CHOICE = 0.3  # The least overlap of chosen orbitals with their optimised ones.
_SMALL_SECTOR = 200
_SHAPE = ("preset", "width", "layers", "features")


def _by_dimension(table: Sequence[int], domain: Domain) -> int:
    return table[min(domain.dimension, len(table) - 1)]


def _gauge(scan: Scan, domain: Domain, settings: Settings) -> Gauge:
    molecule, kind = scan.molecule, gauge_type(scan.molecule, settings)
    reference = Gauge.reference_orbitals(molecule, domain.reference)
    if kind is not CasscfSpace:
        return kind(molecule, reference)
    first, chosen = domain.reference[None], None
    if settings.orbitals != "casscf":  # Numbers and axes are those of the user's first frame.
        atomic = AtomicOrbitals(molecule, scan.bohr[0])
        place = Placement.of(atomic.bohr, domain, relabel=False)
        first, to_frame = place.aligned[None], atomic.from_pose(place.orders[0], place.turns[0])
        chosen = to_frame.T @ chosen_start(atomic, settings.orbitals)
    others = spread_out(domain.geometries, _by_dimension(_CASSCF_GEOMETRIES, domain) - 1, first)
    geometries = np.concatenate([first, domain.geometries[others]])

    def compute() -> dict[str, Array]:
        return survey(molecule, reference, geometries, settings.states, chosen).arrays()

    source = pinned_source(Molecule)
    key = source and content_key(source, repr(molecule), geometries, settings.states, chosen)
    arrays = current_cache().memo("mqt-orbitals", key, compute) if key else compute()
    space = CasscfSpace.from_arrays(molecule, arrays)
    if chosen is not None and likeness(chosen[:, space.active], space.targets[0]) < _KEPT_CHOICE:
        warnings.warn(
            f"CASSCF moved far from --orbitals {settings.orbitals}, which are near no minimum at "
            "the first frame. See where it ended with `qgt mqt orbitals`.",
            QgtWarning,
            stacklevel=1,
        )
    return space


def _integral_arrays(gauge: Gauge, count: int, geometry: Array) -> dict[str, Array]:
    with serial_libraries():
        return {k: np.asarray(v) for k, v in gauge.integrals(geometry, count)._asdict().items()}


def _hamiltonians(gauge: Gauge, geometries: Array, count: int) -> list[SectorHamiltonian]:
    molecule, found = gauge.molecule, []
    require_memory(
        8 * len(geometries) * (_VECTORS_HELD * molecule.determinants + molecule.orbitals**4),
        f"{molecule} at {len(geometries):,} geometries",
        "Use fewer frames, a smaller --basis or an active space (--active).",
    )
    source = pinned_source(Molecule) if molecule.active else None  # Else quicker than a file.
    shared = source and content_key(source, repr(molecule), gauge.kind, gauge.arrays(), count)
    keys = [shared and content_key(shared, geometry) for geometry in geometries]
    compute = partial(_integral_arrays, gauge, count)
    with Progress("integrals", len(geometries)) as progress:
        for entry in resumable_map(compute, list(geometries), "mqt-integrals", keys):
            integrals = Integrals(float(entry["constant"]), entry["one_body"], entry["two_body"])
            found.append(SectorHamiltonian(molecule.sector, integrals))
            progress.advance()
    return found


@dataclass
class _TrainingSet:
    """A molecule's orbitals, and its training geometries, sorted along their widest axis."""

    domain: Domain
    gauge: Gauge
    geometries: Array

    @classmethod
    def of(cls, scan: Scan, domain: Domain, settings: Settings) -> "_TrainingSet":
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
        return cls(domain, _gauge(scan, domain, settings), geometries)

    def task(self, settings: Settings) -> Task:
        hamiltonians = _hamiltonians(self.gauge, self.geometries, settings.states)
        inputs = self.domain.inputs(self.geometries)
        return Task(self.gauge.molecule.numbers, inputs, hamiltonians, settings)


def _check(scan: Scan, settings: Settings) -> None:
    molecule = scan.molecule
    require_memory(
        Task.memory(molecule, settings),
        f"The network for {molecule}",
        "Lower --width, --layers or --features.",
    )
    if gauge_type(molecule, settings) is CasscfSpace:
        rotations = molecule.all_orbitals * (molecule.core + molecule.orbitals)
        way_out = "Pass a smaller --basis, or --orbitals hartree-fock."
        require_memory(48 * rotations**2, f"CASSCF for {molecule}", way_out)
    if settings.states > molecule.sector.size:
        raise InputError(f"{molecule} has only {molecule.sector.size} such states. Lower --states.")
    if settings.orbitals != "casscf" and molecule.active is None:
        raise InputError("--orbitals chooses an active space, so it needs --active.")


def _start(
    scans: Sequence[Scan], init: Encoder | None, choices: dict[str, Any]
) -> tuple[Encoder, list[_TrainingSet], Checkpoint]:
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
        _check(scan, settings)
    encoder = Encoder.fresh(settings)
    if init is not None:
        encoder.take(init.arrays())
    molecules = [asdict(scan.molecule) for scan in scans]
    hooks().qgt_run_started(model="mqt", settings=asdict(settings) | {"molecules": molecules})
    sets = [_TrainingSet.of(*pair, settings) for pair in zip(scans, domains, strict=True)]
    data = [(one.geometries, one.gauge.arrays()) for one in sets]
    return encoder, sets, Checkpoint(Molecule, asdict(settings), molecules, data, encoder.arrays())


def _reporter(earlier_epochs: int = 0) -> Callable[[int, float], None]:
    return lambda epoch, energy: hooks().qgt_epoch_finished(
        model="mqt", epoch=earlier_epochs + epoch, metrics={"energy": energy}
    )


def _scan(source: Scan | str | Path) -> Scan:
    return source if isinstance(source, Scan) else load_scan(source)


def _learn(encoder: Encoder, data: _TrainingSet, stages: list[Checkpoint]) -> tuple[Array, Array]:
    """Train the encoder in place, then the head. Returns the whitening and the head."""
    settings, molecule, epochs = encoder.settings, data.gauge.molecule, 0
    task = data.task(settings)
    if encoder.network is not None and settings.steps:
        descend(encoder.network, [task], stages[0], _reporter())
        epochs = math.ceil(settings.steps / EPOCH_STEPS)
    features = encoder.features(data.domain, molecule.numbers, data.geometries)
    steps = settings.head_steps
    if steps is None:  # For a large molecule, exact states are the quicker way to the last digits.
        steps = int(np.clip(_HEAD_WORK // (len(features) * molecule.determinants), 40, 500))
    states = task.states(features)
    return fit_head(features, states, task.hamiltonians, steps, stages[1], _reporter(epochs))


def train(source: Scan | str | Path, *, init: Encoder | None = None, **settings: Any) -> MQT:
    """Learn a molecule's lowest states over the region that its frames span.

    Args:
        source: A scan, an XYZ file, or "H2", "LiH", "BeH2" or "H4".
        init: A trained encoder to start from. It is not changed.
        settings: See :class:`qgt_mqt.Settings`.
    """
    scan, started = _scan(source), time.perf_counter()
    with serial_libraries():
        encoder, (data,), first = _start([scan], init, settings)
        chosen, domain, sector = encoder.settings, data.domain, scan.molecule.sector
        stages = [first, first.then("head"), first.then("search")]
        whitening, head = np.zeros((0, 0)), np.zeros((0, sector.size))
        if chosen.preset != "continuation":
            whitening, head = _learn(encoder, data, stages)
        _, sizes, directions = np.linalg.svd(head, full_matrices=False)
        span = Span.of(sector, directions[sizes > _UNUSED * sizes.max(initial=0)])
        learned = len(span)
        if chosen.states > 1 or not learned:
            exact = data.gauge.solve(domain.reference, ExactSolver(sector), chosen.states, 1e-5)
            span = span.including(exact.levels.states)
        atoms = len(scan.molecule.numbers)
        cheap = atoms == 3 or (atoms > 3 and sector.size <= _SMALL_SECTOR)
        sideways = cheap and scan.name is None and domain.dimension < 3 * atoms - 6 + (atoms == 3)
        search = Search(domain, data.gauge, span, chosen, sideways)
        search.run(stages[2])
    metrics = {
        "frames": len(domain.frames),
        "added": len(domain.added),
        "dimension": domain.dimension,
        "qubits": 2 * scan.molecule.orbitals,
        "amplitudes": sector.size,
        "learned_states": learned,
        "exact_states": len(search.span) - learned,
        "estimated_error_mha": 1e3 * search.worst,
        "shortfall": search.shortfall,
        "seconds": time.perf_counter() - started,
    }
    if isinstance(search.gauge, CasscfSpace):
        metrics["casscf_branches"] = len(search.gauge.targets)
    for stage in stages:
        stage.discard()
    hooks().qgt_run_finished(model="mqt", metrics=metrics)
    origin = scan.name, metrics, scan.content_hash, scan.file_unit
    return MQT(encoder, domain, search.gauge, whitening, head, *origin, search.span)


def pretrain(sources: Sequence[Scan | str | Path], **settings: Any) -> Encoder:
    """An encoder trained on several molecules in turn, to pass to :func:`train` as ``init``.

    Each molecule has a head of its own, which is not kept. Each gets ``steps`` steps.
    """
    if not sources or (settings.get("preset") or "default") not in NETWORK_PRESETS:
        raise InputError(
            "Pretraining needs a molecule and a network: --preset default or classical."
        )
    with serial_libraries():
        encoder, sets, checkpoint = _start([_scan(s) for s in sources], None, settings)
        tasks = [one.task(encoder.settings) for one in sets]
        assert encoder.network is not None
        descend(encoder.network, tasks, checkpoint, _reporter())
    checkpoint.discard()
    hooks().qgt_run_finished(model="mqt", metrics={"steps": encoder.settings.steps})
    return encoder
