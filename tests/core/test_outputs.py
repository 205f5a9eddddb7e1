"""qgt removes or replaces only what it can show that it wrote."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from qgt_core import InputError, QgtWarning
from qgt_core.cache import Cache, cache_folder
from qgt_core.runs.folders import read_run, writing_run
from qgt_core.runs.outputs import claim_file, writing_output
from support import qgt, qgt_error, qgt_process

ANGLES = ("--angles", "0.3,0.7,0.2", "--backend", "numpy")


def write_run(path, text, model="toy", **options):
    with writing_run(path, model, {}, **options) as folder:
        (folder / "weights.npz").write_text(text)
        (folder / "results.csv").write_text(text)
        (folder / "members").mkdir()
        (folder / "members/1.npz").write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_clearing_and_eviction_spare_the_users_files(monkeypatch):
    folder = cache_folder()
    mine = [folder / "results/exp1/embeddings.npz", folder / "results/folds/a.npz"]
    for path in mine:
        path.parent.mkdir(parents=True)
        np.savez(path, a=np.zeros(5000))
    (folder / "datasets").mkdir()
    zipfile.ZipFile(folder / "datasets/mine.zip", "w").close()
    monkeypatch.setenv("QGT_CACHE_GB", "0.00005")
    for key in "xyz":
        Cache(folder).put("folds", key, {"a": np.zeros(5000)})
    assert [entry.path.name for entry in Cache(folder).entries()] == ["z.npz"]
    Cache(folder).discard("folds", "a")
    qgt("cache", "clear")
    qgt("cache", "clear", "--kind", "downloads")
    assert {p for p in folder.rglob("*") if p.is_file()} == {*mine, folder / "datasets/mine.zip"}


def test_a_format_1_cache_entry_opens_and_can_be_cleared(tmp_path):
    key = "0123456789abcdef" * 4
    (tmp_path / "results/folds").mkdir(parents=True)
    np.savez(tmp_path / f"results/folds/{key}.npz", a=np.arange(3))
    np.testing.assert_equal(Cache(tmp_path).get("folds", key), {"a": [0, 1, 2]})
    Cache(tmp_path).prune(0)
    assert not list(tmp_path.rglob("*.npz"))


def test_an_input_is_never_the_output(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("source,target\n0,1\n")
    (tmp_path / "link.csv").symlink_to(source)
    for out in (source, tmp_path / "link.csv"):
        assert "an input" in qgt_error("correlate", source, *ANGLES, "--out", out, "--overwrite")
    assert source.read_text() == "source,target\n0,1\n"


def test_a_file_is_replaced_only_as_qgt_wrote_it(tmp_path):
    job = ("correlate", "tiny", "--limit", 2, *ANGLES, "--overwrite", "--out", tmp_path / "c.npz")
    assert [qgt(*job).exit_code, qgt(*job).exit_code] == [0, 0]
    (tmp_path / "c.npz").write_text("mine now")
    assert "not as qgt wrote it" in qgt_error(*job)
    assert contents(tmp_path) == {"c.npz": "mine now"}


def test_the_second_run_with_one_output_is_refused(tmp_path):
    out = tmp_path / "c.npz"
    with writing_output(out) as file:
        second = qgt_process("correlate", "tiny", *ANGLES, "--out", out, "--overwrite")
        file.write(b"first")
    assert (second.returncode, "Another run" in second.stderr) == (1, True)
    assert contents(tmp_path) == {"c.npz": "first"}


def test_a_killed_run_leaves_no_lock_or_scratch_for_long(tmp_path):
    script = (
        "import os, sys\nfrom qgt_core.runs.outputs import writing_output\n"
        "with writing_output(sys.argv[1]): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == 9
    assert contents(tmp_path)
    with writing_output(tmp_path / "out") as file:
        file.write(b"whole")
    assert contents(tmp_path) == {"out": "whole"}


def test_a_claim_that_writes_nothing_leaves_nothing(tmp_path):
    with claim_file(tmp_path / "a/b/out"):
        pass
    assert not list(tmp_path.iterdir())


def test_the_users_files_in_a_run_folder_survive(tmp_path):
    run = tmp_path / "run"
    write_run(run, "old")
    write_run(run / "another", "inner")
    (run / "notes.txt").write_text("notes")
    (run / "members/input.csv").write_text("input")
    (run / "results.csv").write_text("edited")
    with pytest.warns(QgtWarning, match="results.kept-1.csv"):
        write_run(run, "new", overwrite=True)
    own = ("weights.npz", "results.csv", "members/1.npz")
    assert contents(run) == {
        **dict.fromkeys(own, "new"),
        **{f"another/{name}": "inner" for name in own},
        "notes.txt": "notes",
        "members/input.csv": "input",
        "results.kept-1.csv": "edited",
    }
    assert read_run(run / "another", "toy")["files"].keys() == set(own)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_the_users_files_in_a_format_1_folder_survive(tmp_path):
    run = tmp_path / "run"
    run.mkdir()
    (run / "weights.npz").write_text("old")
    (run / "mine.npz").write_text("mine")
    record = {"format_version": 1, "model": "toy", "versions": {"qgt-core": "0.1.0+src"}}
    (run / "run.json").write_text(json.dumps(record))
    os.utime(run / "mine.npz", (0, 0))
    assert read_run(run, "toy") == record
    write_run(run, "new", overwrite=True)
    assert contents(run) == {
        **dict.fromkeys(("weights.npz", "results.csv", "members/1.npz"), "new"),
        "mine.npz": "mine",
    }


@pytest.mark.parametrize("record", [{"format_version": 3}, {"format_version": 1, "model": "toy"}])
def test_another_programs_folder_is_refused(tmp_path, record):
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="not a run folder"):
        write_run(tmp_path, "new", overwrite=True)


def test_another_models_run_is_refused(tmp_path):
    write_run(tmp_path / "run", "trained", "gtqc")
    with pytest.raises(InputError, match="run of gtqc"):
        write_run(tmp_path / "run", "report", "compare", overwrite=True)


def test_changed_weights_are_damage_but_changed_reports_are_not(tmp_path):
    write_run(tmp_path / "run", "weights")
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    (copy / "results.csv").unlink()
    assert read_run(copy, "toy")["format_version"] == 2
    (copy / "weights.npz").write_text("wei\0\0\0\0")
    with pytest.raises(InputError, match=r"damaged .weights\.npz"):
        read_run(copy, "toy")
