import json

import pytest

from qgt_core import InputError, TooLargeError
from qgt_core.runs.files import atomic_file
from qgt_core.runs.folders import read_run, writing_run
from qgt_core.runs.resources import require_memory


def write(path, text, **options):
    with writing_run(path, "toy", {"seed": 3}, **options) as folder:
        (folder / "weights").write_text(text)


def test_a_run_is_replaced_only_on_request(tmp_path):
    write(tmp_path / "run", "first")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path / "run", "second")
    write(tmp_path / "run", "third", overwrite=True)
    assert (tmp_path / "run/weights").read_text() == "third"
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    record = read_run(tmp_path / "run", "toy")
    assert (record["seed"], record["format_version"]) == (3, 2)
    assert "qgt-core" in record["versions"]


def test_other_folders_are_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="not a run folder"):
        write(tmp_path, "weights", overwrite=True)


def test_a_failed_write_leaves_the_old_content(tmp_path):
    write(tmp_path / "run", "old")
    with (
        pytest.raises(OSError, match="full"),
        writing_run(tmp_path / "run", "toy", {}, overwrite=True),
    ):
        raise OSError("disk full")
    with pytest.raises(OSError, match="full"), atomic_file(tmp_path / "run/weights") as file:
        file.write(b"new")
        raise OSError("disk full")
    assert (tmp_path / "run/weights").read_text() == "old"
    assert len(list(tmp_path.rglob("*"))) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        (json.dumps({"format_version": 99, "model": "toy"}), "Upgrade"),
        (json.dumps({"format_version": 1, "model": "other"}), "run of other"),
    ],
)
def test_unreadable_runs_say_why(tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_run(tmp_path, "toy")


def test_memory_refusal_names_need_and_way_out(monkeypatch):
    monkeypatch.setenv("QGT_MEMORY_GB", "2")
    with pytest.raises(TooLargeError, match=r"Job needs 3.5 GB .* 2 GB is free. Shrink it."):
        require_memory(3.5e9, "Job", "Shrink it.")
    with pytest.raises(TooLargeError, match=r"10\^3010 bytes"):
        require_memory(2**10_000, "Job", "Shrink it.")


def test_another_program_s_run_json_does_not_make_a_folder_replaceable(tmp_path):
    (tmp_path / "run.json").write_text('{"job": 1}')
    with pytest.raises(InputError, match="not a run folder"):
        write(tmp_path, "weights", overwrite=True)


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"No space.*big\.npz"), atomic_file(tmp_path / "big.npz"):
        raise OSError(28, "No space left on device")
