import bz2

import numpy as np
import pytest

from qgt_core import InputError
from qgt_data import load, read_frames

CLEAN = "3\nenergy=-1.5\nO 0 0 0\nH 0 0 2.0\nCl 0.5 0 0\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="m.xyz"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return saved


@pytest.mark.filterwarnings("ignore::qgt_core.QgtWarning")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "3\nEnergy = -1.5\n o\t0\t0\t0\n h\t0\t0\t2\n CL\t.5\t0\t0",
        "\ufeff3;;;\r\nenergy=-1,5;;;\r\nO;0;0;0\r\nH;0;0;2,0\r\nCl;0,5;0;0\r\n;;;\r\n",
        "My molecule\n\n3\nenergy=-1.5\nO1 0 0 0\nH1 0 0 2.0D0\nCl2 5*^-1 0 0\n\n\n",
        '3,,,\n"energy=-1.5",,,\n8,0,0,0\n1,0,0,2\n17,0.5,0,0\n',
        "3\nenergy=-1.5\nO 0 0 0 -0.8\nH 0 0 2 0.4\nCl 0.5 0 0 0.4\n",
        "3\nProperties=q:R:1:pos:R:3:species:S:1 energy=-1.5\n1 0 0 0 O\n1 0 0 2 H\n1 .5 0 0 Cl\n",
    ],
)
def test_spellings_of_one_molecule(saved, text):
    data = load(saved(text))
    (graph,) = data
    assert graph.node_labels.tolist() == [8, 1, 17]
    assert graph.positions.tolist() == [[0, 0, 0], [0, 0, 2], [0.5, 0, 0]]
    np.testing.assert_allclose(graph.weights, [1 / 4, 4, 1 / 4.25])
    assert (data.target_names, data.targets.tolist()) == (("energy",), [[-1.5]])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"coupling": "inverse"}, [0.5, 2, 4.25**-0.5]),
        ({"coupling": "coulomb", "cutoff": 2}, [4, 272]),
        ({"coupling": "equal", "cutoff": 1}, [1]),
        ({"unit": "bohr", "cutoff": 1}, [4 / 0.529177**2]),
    ],
)
def test_couplings(saved, options, weights):
    data = load(saved(CLEAN), **options)
    np.testing.assert_allclose(data.graphs[0].weights, weights, rtol=1e-5)
    assert "unit" not in data.options


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("3\n", "4\n", 1), "line 1: 4 atoms are announced"),
        (CLEAN.replace("3\n", "2\n", 1), "line 5: expected the number of atoms"),
        (CLEAN.replace("Cl", "Qq"), "line 5: 'Qq' is no element"),
        (CLEAN.replace("2.0", "nan"), "line 4: expected an element"),
        (CLEAN.replace(" 2.0", ""), "line 4: expected an element"),
        (CLEAN.replace("2.0", "0"), "Atoms 1 and 2 of m.xyz"),
        ("999999999\n\nH 0 0 0\n", "line 1"),
        ("H 0 0 0\n", "line 1"),
    ],
)
def test_malformed(saved, text, message):
    with pytest.raises(InputError, match=message):
        load(saved(text))


def test_compressed_frames_with_smiles_and_an_index(tmp_path):
    frame = '2\nindex={0} smiles="C=O" mu={0}.5 gap=-{0}\nC 0 0 0\nO 0 0 {0}\n'
    path = tmp_path / "set.xyz.bz2"
    path.write_bytes(bz2.compress((frame.format(1) + frame.format(2)).encode()))
    data = load(path)
    assert (data.target_names, data.targets.tolist()) == (("mu", "gap"), [[1.5, -1], [2.5, -2]])
    assert data.graphs[0].edges is data.graphs[1].edges
    assert load(path, target="MU").targets.tolist() == [[1.5], [2.5]]
    assert read_frames(path)[1].info == {"index": 2, "smiles": "C=O", "mu": 2.5, "gap": -2}


def test_a_frame_without_the_target_is_named(saved):
    path = saved(CLEAN + CLEAN.replace("energy=-1.5", ""))
    assert len(load(path)) == 2
    with pytest.raises(InputError, match="line 7: the target 'energy' is empty"):
        load(path).require_targets()


def test_agrees_with_ase(tmp_path):
    io, build = pytest.importorskip("ase.io"), pytest.importorskip("ase.build")
    molecules = [build.molecule(name) for name in ("H2O", "CH3Cl", "O2", "SiH4")]
    for k, molecule in enumerate(molecules):
        molecule.info |= {"gap": k + 0.25, "remark": "two words"}
    io.write(tmp_path / "a.extxyz", molecules)
    for frame, molecule in zip(read_frames(tmp_path / "a.extxyz"), molecules, strict=True):
        assert frame.numbers.tolist() == molecule.numbers.tolist()
        np.testing.assert_allclose(frame.positions, molecule.positions, atol=1e-8)
        assert frame.info == molecule.info
    io.write(tmp_path / "b.extxyz", build.bulk("Si"))
    with pytest.raises(InputError, match="periodic"):
        load(tmp_path / "b.extxyz")


def test_qm7(data_dir):
    data = load(data_dir / "qm/qm7.tar.bz2")
    assert data.targets.shape == (7101, 1)
    assert (data.targets.mean(), data.targets.std()) == pytest.approx((-1536.3, 223.2), abs=0.05)
    assert data.graphs[0].node_labels.tolist() == [6, 1, 1, 1, 1]
    assert data.targets[0] == pytest.approx(-417.03, abs=0.005)
