"""Run folders that releases wrote. The format 1 energies are those that its release printed."""

from pathlib import Path

import numpy as np
import pytest
from benchmarks.mqt_cases import chain, differenced_forces, pyscf_fci

from qgt_mqt import MQT

HERE = Path(__file__).parent
BONDS = np.array([[[0, 0, 0], [0, 0.3, r]] for r in (0.8, 1.1, 1.5)])


@pytest.mark.parametrize(
    ("folder", "frames", "released"),
    [
        (
            "first_release",
            chain(4, [0.85, 1.05, 2]),
            [-2.17831363288035, -2.153441031344271, -1.7601050931330269],
        ),
        (
            "first_release_active",
            BONDS,
            [-99.97775071862637, -99.95018504037394, -99.84774605224156],
        ),
    ],
)
def test_format_1_predicts_as_before(folder, frames, released, tmp_path):
    model = MQT.load(HERE / folder)
    energies, _, outside = model.predict(frames, unit="angstrom")
    assert energies == pytest.approx(released, abs=1e-9)
    assert outside.tolist() == [False, False, True]
    forces = model.predict(frames[0], unit="angstrom", forces=True).forces[0]
    assert forces == pytest.approx(differenced_forces(model, frames[0], 1e-3), abs=1e-4)
    model.save(tmp_path / "again")
    again = MQT.load(tmp_path / "again").predict(frames, unit="angstrom")
    assert again.energies == pytest.approx(released, abs=1e-9)


def test_format_2_still_predicts():
    """H2 in 6-31G with two active orbitals, against PySCF's CASSCF."""
    found = MQT.load(HERE / "second_release").predict(chain(2, [1.0]), unit="angstrom")
    assert found.energies == pytest.approx([-1.12352495], abs=1e-6)
    assert found.energies > pyscf_fci("HH", chain(2, [1.0]), basis="6-31g")
    assert found.network_energies == pytest.approx(found.energies, abs=1e-4)
