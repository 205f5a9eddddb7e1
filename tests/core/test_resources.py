"""The limits of containers, batch systems and shells."""

import os
import subprocess
import sys

import pytest

from qgt_core.cli.options import table
from qgt_core.runs import resources
from support import qgt

LIMITS = {
    "version 1": (
        "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n",
        {
            "memory/slurm/job/memory.limit_in_bytes": "3000000000",
            "memory/memory.limit_in_bytes": "9223372036854771712",
            "cpu,cpuacct/slurm/cpu.cfs_quota_us": "150000",
            "cpu,cpuacct/slurm/cpu.cfs_period_us": "50000",
            "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "50000",
        },
    ),
    "version 2, nested": (
        "0::/slurm/job/step\n",
        {
            "slurm/job/memory.max": "3000000000",
            "slurm/job/step/memory.max": "max",
            "slurm/cpu.max": "250000 100000",
            "slurm/job/step/cpu.max": "max 100000",
        },
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_control_groups_are_honoured(name, tmp_path, monkeypatch):
    own, files = LIMITS[name]
    for file, text in (files | {"own": own}).items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    for function in ("_cpu_quota", "_memory_limit"):
        monkeypatch.setattr(resources, function, getattr(resources, function).__wrapped__)
    for variable in ("QGT_THREADS", "OMP_NUM_THREADS", "QGT_MEMORY_GB"):
        monkeypatch.delenv(variable, raising=False)
    assert resources.thread_count() == 3
    assert 0 < resources.available_memory() < 3e9


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
def test_an_address_space_limit_is_honoured():
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)\n"
        "from qgt_core.runs.resources import available_memory; print(available_memory())"
    )
    single = os.environ | {"OMP_NUM_THREADS": "1"}
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script], env=single)) < 2e9


def test_threads_leaves_the_environment_as_it_was():
    before = dict(os.environ)
    job = ("correlate", "tiny", "--angles", "0.1", "--backend", "numpy")
    assert qgt(*job, "--threads", 3).exit_code == 0
    assert dict(os.environ) == before


def test_code_compiles_where_no_cache_can_be_written():
    pytest.importorskip("numba")
    from qgt_core.runs.compiling import compiled

    scope = {}  # Like a read-only install, code without a file leaves numba no place for a cache.
    exec(compile("def double(x): return 2 * x", "<nowhere>", "exec"), scope)
    assert compiled()(scope["double"])(21) == 42


def test_a_name_cannot_break_a_table():
    assert table([("name", "n"), ("a\nb\x1b[2J", 1)]).splitlines() == [
        "name         n",
        r"a\nb\x1b[2J  1",
    ]


def test_wide_characters_keep_a_table_aligned():
    assert table([("类别", "n"), ("a", 1)]).splitlines() == ["类别  n", "a     1"]
