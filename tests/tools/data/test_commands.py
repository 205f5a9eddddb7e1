"""qgt correlate, qgt data and qgt cache."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from qgt_core.cache import Cache, cache_folder
from qgt_core.runs.files import seal
from support import golden, qgt, qgt_error, qgt_json

ANGLES = ("--angles", "0.3,0.4,0.5")


def test_correlate_writes_the_known_answers(tmp_path):
    case = next(c for c in golden("correlators")["cases"] if c.get("weights") and c["n"] <= 8)
    edges = [f"{i} {j} {w!r}" for (i, j), w in zip(case["edges"], case["weights"], strict=True)]
    (tmp_path / "g.txt").write_text("\n".join([*edges, *map(str, range(case["n"]))]))
    angles, out = ",".join(map(repr, case["angles"])), tmp_path / "new/c.npz"
    job = ("--angles", angles, "--hamiltonian", case["hamiltonian"], "--backend", "numpy")
    assert qgt_json("correlate", tmp_path / "g.txt", *job, "--out", out)["graphs"] == 1
    with np.load(out) as saved:
        assert set(saved) == {"values_0", "names", "methods", "record"}
        np.testing.assert_allclose(saved["values_0"], case["correlators"], atol=1e-10)
        record = json.loads(saved["record"].item())
        assert (record["backend"], record["precision"]) == ("numpy", "double")
        assert saved["methods"].tolist() == ["state vector"]
    assert "--overwrite" in qgt_error("correlate", "tiny", *ANGLES, "--out", out)


def test_correlate_with_shots_and_without_out(tmp_path):
    job = ("correlate", "tiny", *ANGLES, "--backend", "numpy")
    exact = np.array(qgt_json(*job)["values"])
    qgt_json(*job, "--shots", 400, "--precision", "single", "--out", tmp_path / "c.npz")
    with np.load(tmp_path / "c.npz") as saved:
        assert saved["values_23"].dtype == np.float32
        assert 0 < np.abs(saved["values_0"] - exact).max() < 5 / 400**0.5
        assert saved["errors_0"].max() == pytest.approx(1 / 400**0.5, rel=0.05)
    assert f"{exact[0, 1, 2, 2]:.4f}" in qgt(*job).stdout


def test_correlate_measures_any_observable(tmp_path):
    job = ("correlate", "tiny", "--angles", "0.3", "--observable", "spins:axes=Z")
    np.testing.assert_allclose(qgt_json(*job)["values"], np.full((3, 1), np.cos(0.6)))
    assert f"{np.cos(0.6):.4f}" in qgt(*job).stdout
    qgt_json(*job, "--out", tmp_path / "c.npz")
    with np.load(tmp_path / "c.npz") as saved:
        assert saved["values_2"].shape == (5, 1)
    assert "Installed: " in qgt_error(*job[:-1], "absent")


def test_correlate_never_replaces_its_input(tmp_path):
    (path := tmp_path / "in.csv").write_text("0,1\n")
    assert "an input" in qgt_error("correlate", path, *ANGLES, "--out", path, "--overwrite")
    assert path.read_text() == "0,1\n"


def test_mistakes_give_one_message(tmp_path):
    assert "odd number" in qgt_error("correlate", "tiny", "--angles", "1,2")
    assert "LABEL=WEIGHT" in qgt_error("data", "info", "tiny", "--edge-couplings", "1")
    assert "Installed: " in qgt_error("correlate", "tiny", *ANGLES, "--backend", "absent")
    (tmp_path / "g.txt").write_text("".join(f"0 {k}\n" for k in range(1, 60)))
    job = ("correlate", tmp_path / "g.txt", *ANGLES, "--backend", "numpy")
    assert "g.txt (60 nodes" in qgt_error(*job, "--out", tmp_path / "c.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["g.txt"]


def test_plain_formats_import_nothing_heavy(tmp_path):
    (tmp_path / "m.xyz").write_text("2\n\nH 0 0 0\nH 0 0 0.7414\n")
    script = (
        "import sys; from qgt_core.cli import main; "
        "main(sys.argv[1:], standalone_mode=False); "
        "assert not {'torch', 'rdkit', 'networkx', 'scipy', 'pooch'} & sys.modules.keys()"
    )
    job = ("correlate", tmp_path / "m.xyz", *ANGLES, "--backend", "numpy")
    subprocess.run([sys.executable, "-c", script, *job], check=True, capture_output=True)


def test_info(tmp_path):
    (tmp_path / "g.txt").write_text("0 1\n1 0\n3 4\n")
    facts = qgt_json("data", "info", tmp_path / "g.txt")
    assert (facts["graphs"], facts["nodes"], facts["edges"]) == (1, 5, 2)
    assert (facts["oddities"]["isolated_nodes"], facts["oddities"]["disconnected_graphs"]) == (1, 1)
    assert facts["cost"]["correlator_bytes"] == 5 * 5 * 9 * 8
    assert "cycle: 12, tree: 12" in qgt("data", "info", "tiny").stdout


def test_clearing_the_cache_removes_only_what_qgt_wrote():
    folder = cache_folder()
    for kind in ("tiles", "folds"):
        Cache(folder).put(kind, "k", {"a": np.zeros(100)})
    theirs = ("tasks/paid.json", "datasets/mine.zip", "results/exp1/embeddings.npz")
    for name in (*theirs, "datasets/X.zip"):
        (folder / name).parent.mkdir(exist_ok=True)
        zipfile.ZipFile(folder / name, "w").close()
    seal(folder / "datasets/X.zip")
    kinds = qgt_json("cache", "show")["kinds"]
    assert {k: v["entries"] for k, v in kinds.items()} == {"downloads": 1, "folds": 1, "tiles": 1}
    assert "no '../tasks'" in qgt_error("cache", "clear", "--kind", "../tasks")
    assert qgt_json("cache", "clear", "--kind", "folds")["removed"] == 1
    assert qgt_json("cache", "clear")["removed"] == 1
    assert qgt_json("cache", "clear", "--kind", "downloads")["removed"] == 1
    assert {p for p in folder.rglob("*") if p.is_file()} == {folder / name for name in theirs}
