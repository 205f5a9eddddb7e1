"""The group of commands."""

import click

from qgt_mqt.cli.exporting import export, measure, orbitals, plot
from qgt_mqt.cli.predicting import frequencies, predict
from qgt_mqt.cli.training import pretrain, train


@click.group(commands=[train, pretrain, predict, frequencies, orbitals, measure, export, plot])
def mqt() -> None:
    """Learn a molecule's energy curve or surface with the Molecular Quantum Transformer.

    XYZ files are in Angstrom and energies in Hartree. Where FRAMES is left out, a molecule
    trained by name uses the paper's 49 test points. Any other uses its training frames, except
    that `plot` takes 49 new geometries between them.
    """
