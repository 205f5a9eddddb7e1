"""A trained predictor: one kernel, the training graphs that it needs, and their weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from qgt_core import Aggregator, Array, Graph, InputError
from qgt_core.cache import Arrays
from qgt_core.runs.files import atomic_file
from qgt_core.runs.folders import read_run
from qgt_graphqntk.batch import Batch
from qgt_graphqntk.costs import quantum_costs
from qgt_graphqntk.features import Encoder, graph_list
from qgt_graphqntk.gram import Prepared, require_result
from qgt_graphqntk.jobs import executor
from qgt_graphqntk.learning import Learner
from qgt_graphqntk.search import (
    MATRICES_PER_FIT,
    Candidate,
    Problem,
    Search,
    first_best,
    rescaled,
    try_candidates,
)
from qgt_graphqntk.settings import Quantum, Settings

RUN_KIND = "qntk"
_ARRAYS = "model.npz"


def _choose(graphs: list[Graph], problem: Problem, search: Search) -> tuple[Candidate, Arrays]:
    def work(gram: Array) -> Arrays:
        merits = problem.merits(gram, np.arange(len(gram)), executor().map)
        return {
            "merit": np.array(merits.max()),
            "C": np.array(problem.strengths[first_best(merits)]),
        }

    tried = list(try_candidates(graphs, search, work, ["train", problem.identity()]))
    return tried[first_best(np.array([result["merit"] for _, result in tried]))]


@dataclass(frozen=True)
class KernelModel:
    """Build one with :meth:`train` or :meth:`load`.

    Attributes:
        support: The training graphs whose weight is not zero.
        log_unit: The logarithm of the unit of a raw kernel.
        labels: The user's class labels, or for regression the shape of one target.
        selection: C, and the cross-validated merit that chose it, which is optimistic.
        costs: What a quantum computer would need for the training matrix of a quantum kernel.
    """

    candidate: Candidate
    learner: Learner
    encoder: Encoder
    support: Prepared
    log_unit: float
    weights: Array
    biases: Array
    labels: Array
    selection: dict[str, Any]
    costs: dict[str, Any] | None = None

    @classmethod
    def train(
        cls,
        graphs: Sequence[Graph],
        y: ArrayLike,
        task: str,
        search: Search | None = None,
        sample: int | None = None,
    ) -> "KernelModel":
        """Choose a kernel and C by cross-validation on ``sample`` graphs, or all; then fit all."""
        graphs, search = graph_list(graphs), search or Search()
        problem, labels = Problem.of(y, task, len(graphs), search)
        require_result(len(graphs), len(graphs), MATRICES_PER_FIT)
        some = np.sort(np.random.default_rng(search.seed).permutation(len(graphs))[:sample])
        smaller = replace(problem, targets=problem.targets[some])
        candidate, found = _choose([graphs[k] for k in some], smaller, search)
        encoder, log_unit = Encoder.fit(candidate.features, graphs), float(found["log_unit"])
        prepared = Prepared.from_graphs(graphs, encoder, candidate.settings)
        gram, logs = prepared.kernel()[0], prepared.log_diagonal[0]
        if candidate.scaling != "normalized":
            gram = rescaled(gram, logs, logs, log_unit)
        path = problem.strengths[problem.strengths <= found["C"]]
        weights, biases, converged = (
            a[-1:] for a in problem.learner.solve(gram, problem.targets, path)
        )
        used = weights[0].any(axis=1) | (search.mask == "nearest")
        used[0] = True  # A constant target gives no graph a weight.
        return cls(
            candidate,
            problem.learner,
            encoder,
            Prepared.of(prepared.batch.take(np.flatnonzero(used)), candidate.settings),
            log_unit,
            weights[:, used],
            biases,
            labels if len(labels) else np.array(np.shape(y)[1:], dtype=int),
            {
                "C": float(found["C"]),
                "merit": float(found["merit"]),
                "converged": bool(converged[0]),
            },
            quantum_costs(prepared.batch, candidate.settings),
        )

    def predict(self, graphs: Sequence[Graph]) -> Array:
        """Class labels as they were given, or values in the shape and units of the targets."""
        graphs, parts = graph_list(graphs), []
        step = max(1024, 2**24 // len(self.support.batch))
        for first in range(0, len(graphs), step):
            part = graphs[first : first + step]
            new = Prepared.from_graphs(part, self.encoder, self.candidate.settings)
            kernel, logs = new.kernel(self.support)[0], self.support.log_diagonal[0]
            diagonal = np.isfinite(logs).astype(float)
            if self.candidate.scaling != "normalized":
                kernel = rescaled(kernel, new.log_diagonal[0], logs, self.log_unit)
                diagonal = np.exp(logs - self.log_unit)
            parts.append(self.learner.predict(kernel, diagonal, self.weights, self.biases)[0])
        guesses = np.concatenate(parts)
        return self.labels[guesses] if self.learner.classes else guesses.reshape(-1, *self.labels)

    def _arrays(self) -> Arrays:
        names = ("starts", "inputs", "log_lengths", "keys", "data", "indices", "indptr")
        own = {"weights": self.weights, "biases": self.biases, "labels": self.labels}
        batch = dict(zip(names, self.support.batch.identity(), strict=True))
        return own | batch | {"known": self.encoder.known}

    def manifest(self) -> dict[str, Any]:
        """The part of a run folder's record that :meth:`load` needs."""
        settings = self.candidate.settings
        if isinstance(settings.aggregator, Aggregator):
            raise InputError("To save a model, register its aggregator and pass it by name.")
        if settings.quantum is not None:  # The emulation gives what an exact backend gives.
            settings = replace(settings, quantum=replace(settings.quantum, backend=None))
        return {
            "settings": asdict(settings),
            "features": self.encoder.kind,
            "scaling": self.candidate.scaling,
            "log_unit": self.log_unit,
            "learner": asdict(self.learner),
            "selection": self.selection,
            "quantum_costs": self.costs,
        }

    def write(self, folder: Path) -> None:
        """Put the arrays into a run folder."""
        with atomic_file(folder / _ARRAYS) as file:
            np.savez_compressed(file, allow_pickle=False, **self._arrays())

    @classmethod
    def load(cls, folder: str | Path) -> "KernelModel":
        """Read a run folder of ``qgt qntk train``."""
        record = read_run(folder, RUN_KIND)
        try:
            with (Path(folder) / _ARRAYS).open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
            fields = record["settings"]
            quantum = fields["quantum"] and Quantum(**fields["quantum"])
            settings = Settings(**fields | {"blocks": tuple(fields["blocks"]), "quantum": quantum})
            candidate = Candidate(record["features"], settings, record["scaling"])
            learner, batch = Learner(**record["learner"]), _checked_batch(arrays)
            encoder = Encoder(candidate.features, arrays["known"])
            weights, biases, labels = (arrays[name] for name in ("weights", "biases", "labels"))
            log_unit, selection = float(record["log_unit"]), record["selection"]
        except Exception as error:  # Damaged bytes raise nearly anything in zipfile and numpy.
            raise InputError(f"{folder} is damaged ({error}). Restore it or train again.") from None
        support = Prepared.of(batch, settings)
        return cls(
            candidate, learner, encoder, support, log_unit, weights, biases, labels, selection
        )


def _checked_batch(arrays: Arrays) -> Batch:
    """The compiled steps check no index, so those from a file are checked here."""
    starts, nodes = arrays["starts"], len(arrays["inputs"])
    matrix = csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(nodes, nodes))
    matrix.check_format(full_check=True)
    counts = {len(starts) - 1, len(arrays["keys"]), len(arrays["log_lengths"])}
    batch = Batch(starts, arrays["inputs"], arrays["log_lengths"], matrix, arrays["keys"])
    if (
        counts != {arrays["weights"].shape[1]}
        or (starts[0], starts[-1]) != (0, nodes)
        or np.any(np.diff(starts) < 1)
        or np.any(batch.owners[matrix.indices] != np.repeat(batch.owners, np.diff(matrix.indptr)))
    ):
        raise ValueError("its arrays do not fit together")
    return batch
