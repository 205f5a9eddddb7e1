"""Discovery runs in fresh processes, with made-up distributions on their path."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from qgt_core import (
    Capabilities,
    CapabilityError,
    Graph,
    InputError,
    PluginError,
    Result,
    StateEvolver,
    correlations,
    get_backend,
    measure_correlations,
    registry,
)
from support import qgt_error, qgt_process

EDGE = Graph.from_edges(2, [(0, 1)])


@pytest.fixture
def site(tmp_path):
    def install(name, group, entry, source):
        module = name.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[qgt.{group}]\n{entry}\n")
        return {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}

    return install


def test_a_broken_plugin_is_listed_named_and_harmless(site, tmp_path):
    env = site("acme-sim", "backends", "acme = acme_sim:Sim", "import no_such_sdk")
    listed = json.loads(qgt_process("plugins", "--json", **env).stdout)["plugins"]
    assert ("acme", "backend", "acme-sim") in {
        (p["name"], p["kind"], p["distribution"]) for p in listed
    }
    job = ("correlate", "tiny", "--angles", "0.1,0.2,0.3", "--out", tmp_path / "c.npz")
    broken = qgt_process(*job, "--backend", "acme", **env)
    assert broken.returncode == 1
    assert broken.stderr.count("\n") == 1
    assert "acme-sim" in broken.stderr
    assert "no_such_sdk" in broken.stderr
    assert qgt_process(*job, "--backend", "numpy", **env).returncode == 0


def test_a_broken_command_leaves_help_working(site):
    env = site("acme-cli", "commands", "acme = acme_cli:go", "raise RuntimeError('boom')")
    assert "plugins" in qgt_process("--help", **env).stdout
    assert "boom" in qgt_process("acme", "--anything", **env).stderr
    assert qgt_process("plugins", "--kind", "command", "--check", **env).returncode == 1


def test_two_plugins_with_one_name_are_both_named(site):
    site("first-sim", "backends", "twin = first_sim:Sim", "")
    env = site("second-sim", "backends", "twin = second_sim:Sim", "")
    message = qgt_process("check-backend", "twin", **env).stderr
    assert "first-sim" in message
    assert "second-sim" in message


def test_a_hook_registers_a_hamiltonian(site):
    source = (
        "from qgt_core import GraphHamiltonian, hookimpl\n"
        "@hookimpl\n"
        "def qgt_register(registry):\n"
        "    registry.register('hamiltonian', 'twice', lambda g, a: GraphHamiltonian(g, 0, 2))\n"
    )
    env = site("acme-hooks", "hooks", "acme = acme_hooks", source)
    program = (
        "from qgt_core import *; g = Graph.from_edges(2, [(0, 1)]);"
        "print(abs(correlations(g, [.3, .2, .1], 'twice', backend='numpy')"
        " - correlations(g, [.3, .4, .1], backend='numpy')).max())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, **env)
    assert float(done.stdout) < 1e-14


@pytest.mark.parametrize("arguments", [["--help"], ["plugins"]])
def test_start_up_imports_nothing_heavy(arguments):
    done = qgt_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "numpy" in imported
    heavy = "torch numba scipy sklearn pandas cirq pennylane braket pyscf rdkit matplotlib dask"
    assert not imported & set(heavy.split())


class Constant(StateEvolver):
    capabilities = Capabilities(shots=False, paid=True, precisions=("single",), max_qubits=3)

    def __init__(self, value=0.5):
        self.value = value

    def run(self, programs, observables, *, shots, seed, precision):
        shapes = [o.shape(p.n_qubits) for p, o in zip(programs, observables, strict=True)]
        return [Result(np.full(shape, self.value), "constant") for shape in shapes]


@pytest.fixture
def constant():
    registry.register("backend", "constant", Constant)
    yield
    registry.unregister("backend", "constant")


def test_registering_in_process(constant):
    (result,) = measure_correlations([EDGE], [0.1], backend=get_backend("constant", value=0.25))
    assert (result.backend, result.precision, result.values.max()) == ("constant", "single", 0.25)
    with pytest.raises(PluginError, match="taken"):
        registry.register("backend", "constant", Constant)
    with pytest.raises(InputError, match="Its options: value"):
        get_backend("constant", valeu=1)


def test_capabilities_are_checked_first(constant):
    with pytest.raises(CapabilityError, match="does not sample"):
        correlations(EDGE, [0.1], backend="constant", shots=10)
    with pytest.raises(CapabilityError, match="at most 3 qubits"):
        correlations(Graph.from_edges(4, []), [0.1], backend="constant")


def test_a_paid_backend_is_never_implicit(constant, monkeypatch):
    monkeypatch.setattr(registry, "ranked_backends", lambda: ["constant"])
    with pytest.raises(PluginError, match="No exact local backend"):
        correlations(EDGE, [0.1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backend", "nope"], "Installed: "),
        (["--hamiltonian", "nope"], "ising"),
        (["--angles", "0.1,0.2"], "odd number"),
        (["--angles", "0.1,x,1"], "--angles"),
        (["--backend", "numpy", "-O", "x"], "KEY=VALUE"),
        (["--shots", "0"], "--shots"),
    ],
)
def test_a_bad_option_gives_one_message(options, message, tmp_path):
    job = ("correlate", "tiny", "--angles", "1,2,3", "--out", tmp_path / "c.npz")
    assert message in qgt_error(*job, *options)
