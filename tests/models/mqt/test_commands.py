import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from benchmarks.mqt_cases import (
    bent,
    chain,
    forces_of,
    posed,
    pyscf_fci,
    pyscf_hartree_fock,
    pyscf_solved,
    write_xyz,
)
from pyscf.tools import molden

from qgt_core import PauliSum
from support import qgt, qgt_error, qgt_json

SMALL = ["--width", 4, "--layers", 1, "--steps", 3]
ION, LENGTHS = ["He", "H"], [0.7, 0.9, 1.3]


@pytest.fixture(scope="module")
def ion(tmp_path_factory):
    """A run on HeH+, a file of other frames, and their FCI energies."""
    folder = tmp_path_factory.mktemp("ion")
    frames = write_xyz(folder / "a.xyz", ION, posed(chain(2, [1.5, 0.6, 1.0])), "charge=1")
    qgt_json(
        "mqt", "train", frames, "--basis", "6-31G", *SMALL, "--no-cache", "--out", folder / "run"
    )
    others = write_xyz(folder / "b.xyz", ION, posed(chain(2, LENGTHS), 1), decimals=12)
    return folder / "run", others, pyscf_fci(ION, chain(2, LENGTHS), basis="6-31g", charge=1)


def test_predict(ion, tmp_path):
    run, frames, exact = ion
    found = qgt_json("mqt", "predict", run, frames)
    assert found["energies"] == pytest.approx(exact, abs=1e-6)
    assert found["outside"] == [False] * 3
    result = qgt("mqt", "predict", run, write_xyz(tmp_path / "far.xyz", ION, chain(2, [1, 3])))
    assert "1 of 2 frames (2) are outside the training range" in result.stderr
    assert ["outside" in line for line in result.stdout.splitlines()] == [False, False, True]


def test_forces_and_dipoles_come_in_the_files_pose(ion):
    run, frames, _ = ion
    found = qgt_json("mqt", "predict", run, frames, "--forces", "--dipoles")
    exact = [pyscf_solved(ION, f, basis="6-31g", charge=1) for f in posed(chain(2, LENGTHS), 1)]
    np.testing.assert_allclose(found["forces"], [forces_of(s) for s in exact], atol=1e-6)
    dipoles = [s._scf.dip_moment(dm=s.make_rdm1(), verbose=0) for s in exact]
    np.testing.assert_allclose(found["dipoles"], dipoles, atol=1e-4)
    assert (np.array(found["network_energies"]) >= np.array(found["energies"]) - 1e-12).all()
    assert "force x (Ha/A)" in qgt("mqt", "predict", run, frames, "--forces", "--dipoles").stdout
    assert "--states" in qgt_error("mqt", "predict", run, "--state", 1)


def test_frequencies_and_orbitals(ion, tmp_path):
    run, frames, exact = ion
    found = qgt_json("mqt", "frequencies", run, frames)
    assert found["frame"] == np.argmin(exact) + 1 and np.shape(found["modes"]) == (1, 2, 3)
    bond = pyscf_fci(ION, chain(2, [0.699, 0.7, 0.701]), basis="6-31g", charge=1)
    found = qgt_json("mqt", "frequencies", run, frames, "--frame", 1)
    stretch = np.linalg.eigvalsh(found["hessian"])[-1] / 2
    assert stretch == pytest.approx(bond @ [1, -2, 1] / 1e-6, rel=1e-4)
    assert "only 3 frames" in qgt_error("mqt", "frequencies", run, frames, "--frame", 4)

    shown = qgt_json("mqt", "orbitals", run, frames, "--out", tmp_path / "a.molden")
    assert sum(shown["occupations"]) == pytest.approx(2) and "He1 1s" in shown["characters"][0]
    mol, _, orbitals, occupations, *_ = molden.load(tmp_path / "a.molden")
    assert orbitals.T @ mol.intor("int1e_ovlp") @ orbitals == pytest.approx(np.eye(4), abs=1e-8)
    assert occupations == pytest.approx(shown["occupations"], abs=1e-4)


def test_prediction_does_not_import_torch(ion):
    code = (
        "import sys, qgt_mqt; model = qgt_mqt.MQT.load(sys.argv[1]);"
        "found = model.predict([[0, 0, 0], [0, 0, 1]], unit='angstrom', forces=True);"
        "print(found.network_energies.shape, 'torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, ion[0]], capture_output=True, text=True)
    assert result.stdout.strip() == "(1,) False"


def test_one_frame_in_angstrom(tmp_path):
    frames = write_xyz(tmp_path / "h2.xyz", "HH", chain(2, [0.7414]))
    qgt_json("mqt", "train", frames, *SMALL, "--out", tmp_path / "run")
    found = qgt_json("mqt", "predict", tmp_path / "run")
    assert found["energies"] == pytest.approx([-1.13727], abs=1e-5)


def test_pretrain_then_train_by_name(tmp_path):
    qgt_json("mqt", "pretrain", "H4", "H2", *SMALL, "--out", tmp_path / "first")
    qgt_json(
        "mqt", "train", "h2", "--init", tmp_path / "first", "--steps", 1, "--out", tmp_path / "run"
    )
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["width"] == 4
    assert len(qgt_json("mqt", "predict", tmp_path / "run")["energies"]) == 49


@pytest.mark.parametrize("mapping", ["jordan-wigner", "bravyi-kitaev"])
def test_export(ion, mapping, tmp_path):
    run, frames, exact = ion
    qgt_json("mqt", "export", run, frames, "--mapping", mapping, "--out", tmp_path / "out.json")
    content = json.loads((tmp_path / "out.json").read_text())
    for frame, energy in zip(content["frames"], exact, strict=True):
        state = np.zeros(2 ** content["qubits"])
        state[frame["indices"]] = frame["amplitudes"]
        product = PauliSum(content["qubits"], frame["terms"]).apply(state)
        assert state @ product == pytest.approx(energy, abs=1e-6)


def test_measure(ion):
    run, frames, exact = ion
    assert qgt_json("mqt", "measure", run, frames)["energies"] == pytest.approx(exact, abs=1e-6)
    sampled = qgt_json("mqt", "measure", run, frames, "--backend", "numpy", "--shots", 500)
    assert (np.abs(sampled["energies"] - exact) < 5 * np.array(sampled["errors"])).all()


def test_plot(ion, tmp_path):
    run, frames, exact = ion
    twin = shutil.copytree(run, tmp_path / "a$\\b$")
    found = qgt_json("mqt", "plot", run, frames, "--beside", twin, "--out", tmp_path / "c.png")
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert found["exact"] == pytest.approx(exact, abs=1e-8)
    mean_field = [pyscf_hartree_fock(ION, f, "6-31g", 1).e_tot for f in chain(2, LENGTHS)]
    expected = [0, 0, 0, 1e3 * np.max(mean_field - exact)]
    assert [row["max_mha"] for row in found["rows"]] == pytest.approx(expected, abs=1e-3)
    assert ".png" in qgt_error("mqt", "plot", run, "--out", tmp_path / "c.txt")


@pytest.mark.parametrize(
    ("frames", "label"),
    [
        (
            bent(*np.reshape(np.meshgrid([0.8, 1.1], [0.8, 1.1], [60, 80]), (3, -1))),
            "ordered by exact energy",
        ),
        (bent(0.9, 0.9, [130, 70, 100]), "Angle H2-H1-H3 (degrees)"),
        (bent([0.7, 0.9, 1.3], [1.6, 1.0, 0.8], 180), "Distance from H1 to H2"),
    ],
    ids=["surface", "bend", "reaction path"],
)
def test_plot_without_frames_takes_new_geometries_between_them(frames, label, tmp_path):
    source = write_xyz(tmp_path / "a.xyz", "HHH", posed(frames), "charge=1", decimals=3)
    options = ["--preset", "polynomial", "--features", 20, "--added", 60]
    qgt_json("mqt", "train", source, *options, "--out", tmp_path / "run")
    result = qgt("mqt", "plot", tmp_path / "run", "--out", tmp_path / "c.svg", "--json")
    assert len(set(json.loads(result.stdout)["exact"])) > 20 and "outside" not in result.stderr
    assert label in (tmp_path / "c.svg").read_text()


def test_bohr_is_remembered_and_the_run_folder_has_a_default_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bohr = write_xyz(tmp_path / "h2.xyz", "HH", chain(2, [1.40104]))
    angstrom = write_xyz(tmp_path / "other.xyz", "HH", chain(2, [0.7414]))
    qgt_json("mqt", "train", bohr, "--unit", "bohr", "--preset", "polynomial", "--seed", 2)
    for frames in ([bohr], [angstrom, "--unit", "angstrom"]):
        found = qgt_json("mqt", "predict", "runs/h2-polynomial-2", *frames)
        assert found["energies"] == pytest.approx([-1.13727], abs=1e-5)


def test_a_spin_in_another_programs_spelling_is_not_ignored(tmp_path):
    frames = write_xyz(tmp_path / "a.xyz", "HH", chain(2, [1.0]), "spin=2")
    command = ["mqt", "train", frames, "--preset", "polynomial", "--out", tmp_path / "run"]
    assert "spin=2" in qgt_error(*command)
    assert qgt_json(*command, "--multiplicity", 3)["molecule"]["multiplicity"] == 3


@pytest.mark.parametrize(
    ("symbols", "lengths", "options", "message"),
    [
        ("HH", [0.7, 0.0], [], "Atoms 1 and 2 of frame 2 overlap"),
        ("HH", [0.03], ["--basis", "aug-cc-pvtz"], "overlap almost fully"),
        ("HH", [0.7], ["--basis", "sto-99x"], "Unknown basis"),
        ("HH", [0.7], ["--basis", "6-31zz"], "Unknown basis"),
        ("HH", [0.7], ["--basis", ""], "Unknown basis"),
        ("UH", [2.0], ["--charge", 1], "no 'sto-3g' for U"),
        ("IH", [1.6], ["--basis", "def2-svp"], "core potential"),
        ("HHH", [0.7], [], "Pass --multiplicity 2"),
        ("HH", [0.7], ["--multiplicity", 5], "Unsupported spin state"),
        ("HH", [0.7], ["--charge", 2], "no electrons"),
        ("HH", [0.7], ["--charge", -4], "cannot hold"),
        ("NN", [1.1], ["--basis", "cc-pvdz"], "too large"),
        ("NN", [1.1], ["--active", "5,6"], "cannot be 5,6"),
        ("NN", [1.1], ["--active", "6,9"], "cannot be 6,9"),
        ("NN", [1.1], ["--active", "6"], "cannot be 6"),
        ("HH", [0.7], ["--width", 40], "width must be"),
        ("HH", [0.7], ["--tolerance", "nan"], "--tolerance must be"),
        ("HH", [0.7], ["--states", 4], "only 3 such states"),
        ("HH", [0.7], ["--orbitals", "1,2"], "needs --active"),
        ("NN", [1.1], ["--active", "6,6", "--orbitals", "5,6"], "6 different orbitals"),
        ("NN", [1.1], ["--active", "6,6", "--orbitals", "O 2p"], "from N 1s, N 2s, N 2p"),
    ],
)
def test_refusals_leave_no_run_folder(symbols, lengths, options, message, tmp_path):
    frames = write_xyz(tmp_path / "a.xyz", symbols, chain(len(symbols), lengths))
    assert message in qgt_error("mqt", "train", frames, *options, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_frames_that_do_not_belong_together_are_refused(ion, tmp_path):
    def file(name, symbols, comment=""):
        return write_xyz(tmp_path / name, symbols, chain(2, [1.0]), comment)

    def joined(*files):
        (tmp_path / "joined.xyz").write_text("".join(f.read_text() for f in files))
        return qgt_error("mqt", "train", tmp_path / "joined.xyz", "--out", tmp_path / "run")

    hydrogen, charged = file("h2.xyz", "HH"), file("ion.xyz", ION, "charge=-1")
    assert "frame 2" in joined(hydrogen, charged)
    assert "agree" in joined(charged, file("other.xyz", ION, "charge=1"))
    assert "the trained molecule has He H" in qgt_error("mqt", "predict", ion[0], hydrogen)
    assert "charge=-1" in qgt_error("mqt", "predict", ion[0], charged)
    assert "H2, LiH" in qgt_error("mqt", "train", tmp_path / "none.xyz", "--out", tmp_path / "run")


def test_run_folders_are_neither_overwritten_nor_trusted(ion, tmp_path):
    assert "--overwrite" in qgt_error("mqt", "train", "H2", "--out", ion[0])
    broken = shutil.copytree(ion[0], tmp_path / "broken")
    (broken / "weights.npz").write_bytes((broken / "weights.npz").read_bytes()[:500])
    assert "damaged" in qgt_error("mqt", "predict", broken)


def test_help_imports_nothing_heavy():
    code = "import sys, qgt_mqt.cli.commands; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "click" in loaded.split() and not {"torch", "pyscf", "scipy"} & set(loaded.split())
