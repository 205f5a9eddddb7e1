"""The energy curve and its error, beside Hartree-Fock and the exact energy."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from qgt_core import Array, InputError
from qgt_core.runs.outputs import writing_output
from qgt_mqt.chemistry.molecule import BOHR, Molecule
from qgt_mqt.geometry.distances import NOISE, pair_distances, spanning_tree

_CHEMICAL_ACCURACY = 1.6  # mHa
_FLOOR = 1e-7  # mHa; smaller errors are drawn here.


def picture_format(path: Path) -> str:
    """The format that the file's name asks for."""
    if (name := path.suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"--out must end in .png, .svg or .pdf, not be {path.name}.")
    return name


def _abscissa(molecule: Molecule, bohr: Array) -> tuple[Array, str] | None:
    """The shortest distance along which the frames form a curve, or the angle that sets it."""
    distances = pair_distances(bohr)
    changes, shortest = np.ptp(distances, axis=0), spanning_tree(distances)[2].sum()
    atoms = [f"{symbol}{k + 1}" for k, symbol in enumerate(molecule.symbols)]
    for pair in np.argsort(distances.mean(axis=0).round(2), kind="stable"):
        steps = np.diff(distances[np.argsort(distances[:, pair])], axis=0)
        zigzag = np.linalg.norm(steps, axis=1).sum() > 1.05 * shortest
        if zigzag or changes[pair] < max(5 * NOISE, changes.max() / 20):
            continue
        i, j = (int(ends[pair]) for ends in np.triu_indices(len(atoms), 1))
        arms = bohr[:, [i, j], None] - bohr[:, None]
        lengths = np.linalg.norm(arms, axis=-1)
        for k in np.flatnonzero(np.ptp(lengths, axis=0).max(axis=0) < 5 * NOISE):
            cosines = (arms[:, 0, k] * arms[:, 1, k]).sum(axis=1) / lengths[..., k].prod(axis=1)
            label = f"Angle {atoms[i]}-{atoms[k]}-{atoms[j]} (degrees)"
            return np.degrees(np.arccos(cosines.clip(-1, 1))), label
        return distances[:, pair] * BOHR, f"Distance from {atoms[i]} to {atoms[j]} (Angstrom)"
    return None


def plot_curves(
    path: Path,
    molecule: Molecule,
    bohr: Array,
    named_exact: tuple[str, Array],
    hartree_fock: Array,
    models: Mapping[str, Array],
) -> None:
    """Write a picture of the energies above and of their errors below."""
    reference, exact = named_exact
    ranking = exact.argsort().argsort() + 1, "Frames, ordered by exact energy"
    x, label = _abscissa(molecule, bohr) or ranking
    order = np.argsort(x)
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(6, 6), layout="constrained")
        curve, error = figure.subplots(2, sharex=True)
        curve.plot(x[order], exact[order], "k-", label=reference)
        styles = [("Hartree-Fock", hartree_fock, {"color": "grey", "linestyle": "--"})]
        styles += [(name, e, {"marker": ".", "linestyle": ""}) for name, e in models.items()]
        for name, energies, style in styles:
            curve.plot(x[order], energies[order], label=name, **style)
            error.semilogy(x[order], (1e3 * (energies - exact)).clip(_FLOOR)[order], **style)
        error.axhline(_CHEMICAL_ACCURACY, color="k", linestyle=":", label="Chemical accuracy")
        error.yaxis.set_major_formatter("{x:g}")
        error.yaxis.set_minor_formatter("")
        # The wall at short distances would flatten the well.
        low = exact.min()
        top = low + max(0.3, 1.5 * (np.fmax(hartree_fock, exact)[order[-1]] - low))
        if exact.max() > top:
            curve.set_ylim(low - 0.05 * (top - low), top)
        curve.set(title=str(molecule), ylabel="Energy (Ha)")
        error.set(xlabel=label, ylabel=f"Error above {reference} (mHa)")
        curve.legend()
        error.legend()
        with writing_output(path, overwrite=True) as file:
            figure.savefig(file, format=picture_format(path), dpi=100)
