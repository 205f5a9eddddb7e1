"""A trained predictor: one kernel, the training graphs that it needs, and their weights."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from qgt_core import Aggregator, Array, CapabilityError, Graph, InputError
from qgt_core.cache import Arrays
from qgt_core.runs.folders import opened_run
from qgt_data.learning import Predictions, calibrate
from qgt_data.learning.kernel_search import (
    MATRICES_PER_FIT,
    Choice,
    KernelMachine,
    KernelSearch,
    first_best,
)
from qgt_graphqntk.gram import Prepared, executor, require_result
from qgt_graphqntk.kernel.features import Encoder, graph_list
from qgt_graphqntk.kernel.union import GraphUnion, places
from qgt_graphqntk.learning.masks import Masking
from qgt_graphqntk.learning.search import Candidate, Search
from qgt_graphqntk.learning.trials import Matrix, rescale, try_candidates
from qgt_graphqntk.quantum.costs import quantum_costs
from qgt_graphqntk.settings import RUN_KIND, Quantum, Settings

_ARRAYS = "model.npz"
_UNION = ("starts", "inputs", "log_lengths", "keys", "node_keys", "data", "indices", "indptr")


def _choose(graphs: list[Graph], targets: KernelSearch, search: Search) -> tuple[Candidate, Choice]:
    every = np.arange(len(graphs))

    def work(matrix: Matrix, _: list[int]) -> Arrays:
        gram = matrix.in_units_of(every).part(every, every)
        choice = targets.choose(gram, executor().map)._asdict()
        return {name: np.array([value]) for name, value in choice.items() if value is not None}

    tried = try_candidates(graphs, search, [every], work, ["train", targets.identity()])
    candidate, found = tried[first_best([result["merit"][0] for _, result in tried])]
    return candidate, Choice(**{name: values[0] for name, values in found.items()})


@dataclass(frozen=True, repr=False)
class KernelModel:
    """Build one with :meth:`train` or :meth:`load`.

    Attributes:
        support: The training graphs whose weight is not zero.
        log_unit: The logarithm of the unit of a raw kernel.
        selection: C, and the cross-validated merit that chose it, which is optimistic.
        costs: What a quantum computer would need for the training matrix of a quantum kernel.
        findings: The scores on the training graphs; and intervals, if they were asked for.
    """

    candidate: Candidate
    encoder: Encoder
    support: Prepared
    log_unit: float
    masking: Masking
    machine: KernelMachine
    selection: dict[str, Any]
    costs: dict[str, Any] | None = None
    findings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def train(
        cls,
        graphs: Sequence[Graph],
        y: ArrayLike,
        task: str,
        search: Search | None = None,
        sample: int | None = None,
        *,
        intervals: bool = False,
    ) -> "KernelModel":
        """Choose a kernel and C by cross-validation, then fit all graphs.

        Args:
            sample: Replaces the search's own.
            intervals: For regression, calibrate intervals on the errors of the inner folds.
        """
        graphs, search = graph_list(graphs), search or Search()
        targets, every = search.of_targets(y, task, graphs), np.arange(len(graphs))
        require_result(len(graphs), len(graphs), MATRICES_PER_FIT)
        some = targets.sample(sample or search.sample)
        candidate, choice = _choose([graphs[k] for k in some], targets.subset(some), search)
        encoder = Encoder.fit(candidate.features, graphs)
        prepared = Prepared.from_graphs(graphs, encoder, candidate.settings)
        gram, logs = prepared.kernel()[0], prepared.log_diagonal[0]
        units = Matrix(gram, logs, candidate.scaling).in_units_of(every)
        log_unit = float(units.log_mean + np.log(units.smallest))
        if candidate.scaling != "normalized":
            rescale(gram, logs, logs, log_unit)
        if len(some) < len(graphs) and (intervals or choice.calibration is not None):
            choice = targets.recalibrated(gram, choice, executor().map)
        machine, masking = targets.fit(gram, choice), search.masking
        fitted = _predictions(machine, machine.scores(masking.rows(gram, gram.diagonal())))
        findings: dict[str, Any] = {
            "train": fitted.score(task, machine.outputs.as_given(targets.codes))
        }
        if intervals and choice.errors is not None:
            findings["intervals"] = calibrate(choice.errors, np.zeros(choice.errors.shape))
        used = np.array(machine.weights.any(axis=1) | (search.mask == "nearest"))
        used[0] = True  # A constant target gives no graph a weight.
        support = prepared.union.take(np.flatnonzero(used))
        selection = {"C": float(choice.strength), "merit": float(choice.merit)}
        return cls(
            candidate,
            encoder,
            prepared if used.all() else Prepared.of(support, candidate.settings),
            log_unit,
            masking,
            replace(machine, weights=machine.weights[used]),
            selection | {"converged": machine.converged},
            quantum_costs(prepared.union, candidate.settings),
            findings,
        )

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name}={value}" for name, value in self.candidate.describe().items())
        return f"KernelModel({self.task}, {chosen}, {len(self.support.union)} graphs)"

    @property
    def task(self) -> str:
        return "classification" if self.machine.outputs.classifies else "regression"

    def predictions(self, graphs: Sequence[Graph]) -> Predictions:
        """Predictions and probabilities from one pass."""
        graphs, parts = graph_list(graphs), []
        step, logs = max(1024, 2**24 // len(self.support.union)), self.support.log_diagonal[0]
        for first in range(0, len(graphs), step):
            part = graphs[first : first + step]
            new = Prepared.from_graphs(part, self.encoder, self.candidate.settings)
            rows, diagonal = new.kernel(self.support)[0], np.isfinite(logs).astype(float)
            if self.candidate.scaling != "normalized":
                rescale(rows, new.log_diagonal[0], logs, self.log_unit)
                diagonal = np.exp(logs - self.log_unit)
            parts.append(self.machine.scores(self.masking.rows(rows, diagonal)))
        return _predictions(self.machine, np.concatenate(parts))

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """Class labels as they were given, or values in the shape and units of the targets."""
        return self.predictions(graphs).values

    def probabilities(self, graphs: Sequence[Graph]) -> Array:
        """A column for each sorted label; or, for each 0/1 target, the chance of 1."""
        if (chances := self.predictions(graphs).probabilities) is None:
            raise CapabilityError(
                "Only a classifier trained without by_accuracy has probabilities."
            )
        return chances

    def manifest(self) -> dict[str, Any]:
        """The part of a run folder's record that :meth:`load` needs."""
        settings = self.candidate.settings
        if isinstance(settings.aggregator, Aggregator):
            raise InputError("To save a model, register its aggregator and pass it by name.")
        if settings.quantum is not None:  # The emulation gives what an exact backend gives.
            settings = replace(settings, quantum=replace(settings.quantum, backend=None))
        return self.findings | {
            "settings": asdict(settings),
            "features": self.encoder.kind,
            "form": self.encoder.form,
            "scaling": self.candidate.scaling,
            "log_unit": self.log_unit,
            "learner": {"predictor": self.machine.outputs.predictor} | asdict(self.masking),
            "selection": self.selection,
            "quantum_costs": self.costs,
        }

    def write(self, folder: Path) -> None:
        """Put the arrays into a run folder that is being written."""
        arrays = dict(zip(_UNION, self.support.union.identity(), strict=True))
        arrays |= self.machine.arrays() | {"known": self.encoder.known}
        np.savez_compressed(folder / _ARRAYS, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, folder: Path, record: Mapping[str, Any]) -> "KernelModel":
        """Take up what :meth:`write` and :meth:`manifest` gave."""
        with (folder / _ARRAYS).open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        fields, learner = record["settings"], record["learner"]
        if "classes" in learner:
            arrays = _from_format_1(arrays, learner["classes"])
        quantum = fields["quantum"] and Quantum(**fields["quantum"])
        settings = Settings(**fields | {"blocks": tuple(fields["blocks"]), "quantum": quantum})
        return cls(
            Candidate(record["features"], settings, record["scaling"]),
            Encoder(record["features"], arrays["known"], tuple(record.get("form", ()))),
            Prepared.of(_checked_union(arrays), settings),
            float(record["log_unit"]),
            Masking(learner["mask"], learner["conditioner"], learner["seed"]),
            KernelMachine.from_arrays(learner["predictor"], arrays),
            record["selection"],
            record["quantum_costs"],
        )

    @classmethod
    def load(cls, folder: str | Path) -> "KernelModel":
        """Read a run folder of ``qgt qntk train``, or of one member of an ensemble."""
        with opened_run(folder, RUN_KIND) as record:
            if members := record.get("members"):
                raise InputError(
                    f"{folder} is an ensemble. Load {Path(folder, members[0])} and so on."
                )
            return cls.read(Path(folder), record)


def _predictions(machine: KernelMachine, scores: Array) -> Predictions:
    (codes, chances), outputs = machine.decide(scores), machine.outputs
    classes = outputs.labels if outputs.one_class_column else None
    return Predictions(outputs.as_given(codes), chances, classes)


def _from_format_1(arrays: Arrays, classes: int) -> Arrays:
    """Its weights have a first axis for C, and for regression its labels hold a target's shape."""
    labels, nothing = arrays["labels"], np.empty(0, int)
    return arrays | {
        "weights": arrays["weights"][0],
        "biases": arrays["biases"][0],
        "labels": labels if classes else nothing,
        "shape": nothing if classes else labels,
        "node_keys": places(arrays["starts"]),
    }


def _checked_union(arrays: Arrays) -> GraphUnion:
    """The compiled loops check no index, so those from a file are checked here."""
    starts, inputs, log_lengths, keys, node_keys, *parts = (arrays[name] for name in _UNION)
    matrix = csr_array(tuple(parts), shape=(len(inputs), len(inputs)))
    matrix.check_format(full_check=True)
    union = GraphUnion(starts, inputs, log_lengths, matrix, keys, node_keys)
    if (
        {len(starts) - 1, len(keys), len(log_lengths)} != {len(arrays["weights"])}
        or (starts[0], starts[-1], len(node_keys)) != (0, len(inputs), len(inputs))
        or np.any(np.diff(starts) < 1)
        or np.any(union.owners[matrix.indices] != np.repeat(union.owners, np.diff(matrix.indptr)))
    ):
        raise ValueError("its arrays do not fit together")
    return union
