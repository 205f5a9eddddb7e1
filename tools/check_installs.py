"""Install each extra alone, outside the checkout, and run its main job.

Usage: check_installs.py wheels|git|floors PYTHON [EXTRA ...]. It needs uv, which shares the large
downloads between environments. "git" installs the last commit. "floors" installs wheels with every
dependency at the lowest version that qgt declares.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECTS = (ROOT, ROOT / "qgt_core", *ROOT.glob("plugins/*/*"))
CORRELATE = "qgt correlate tiny --limit 2 --angles 0.3,0.7,0.2 --out c.npz"
TRAIN = "qgt gtqc train tiny --epochs 2"
SDKS = {
    "torch", "numba", "cirq-core", "pennylane", "amazon-braket-sdk", "pyscf", "rdkit",
    "distributed", "torch-geometric", "quimb",
}  # fmt: skip
# For each extra, its main job and the SDKs that it may bring.
EXTRAS = {
    "plain": (CORRELATE, set()),
    "fast": (f"{CORRELATE} --backend fast", {"numba"}),
    "cirq": (f"{CORRELATE} --backend qsim", {"cirq-core"}),
    "pennylane": (f"{CORRELATE} --backend pennylane", {"pennylane"}),
    "braket": (f"{CORRELATE} --backend braket", {"amazon-braket-sdk", "numba"}),
    "tensor-network": (f"{CORRELATE} --backend tensor-network", {"quimb", "numba"}),
    "gtqc": (TRAIN, {"torch", "numba"}),
    "pyg": (f"{TRAIN} --preset gcn", {"torch", "numba", "torch-geometric"}),
    "dgl": ("python -c __import__('qgt_gtqc.dgl')", {"torch", "numba"}),
    "graphqntk": ("qgt qntk gram tiny --out gram.npy", {"numba"}),
    "mqt": ("qgt mqt train H2 --steps 2 --head-steps 20 --out h2", {"torch", "pyscf"}),
    "ase": ("python -c __import__('qgt_mqt.ase')", {"torch", "pyscf"}),
    "formats": ("qgt data info molecules.csv", {"rdkit"}),
    "compare": ("qgt compare tiny --folds 2 --out report", {"rdkit", "numba"}),
    "dask": ("python cluster.py", {"distributed"}),
    "all": ("qgt check-backend numpy", SDKS - {"distributed"}),
}
FILES = {
    "molecules.csv": "smiles,y\nCCO,1.5\nCCN,2.5\n",
    "cluster.py": """
import distributed, qgt_core, qgt_dask, qgt_data
from qgt_core.executors import using_executor
cluster = distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
)
with cluster, using_executor(qgt_dask.DaskExecutor(cluster.scheduler_address)):
    qgt_core.correlations(qgt_data.load("tiny"), [0.3, 0.7, 0.2])
""",
}


def call(*args: object, folder: Path, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, args)), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, args))}\n{done.stderr[-2000:]}")
    return done.stdout


def floors() -> list[str]:
    """``name==version`` for each dependency, at the highest of the floors declared for it."""
    found: dict[str, list[int]] = {}
    for project in PROJECTS:
        text = (project / "pyproject.toml").read_text("utf-8").partition("[tool.hatch")[2]
        for name, floor in re.findall(r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)', text):
            found[name] = max(found.get(name, []), [*map(int, floor.split("."))])
    return [f"{name}=={'.'.join(map(str, floor))}" for name, floor in found.items()]


def check(extra: str, python: str, wheels: Path | None, pins: list[str], folder: Path) -> None:
    job, allowed = EXTRAS[extra]
    name = "qgt" if extra == "plain" else f"qgt[{extra}]"
    wanted = [f"{name} @ git+file://localhost{ROOT}"]
    if wheels:
        wanted = ["--find-links", str(wheels), f"{name} @ {next(wheels.glob('qgt-*')).as_uri()}"]
    if "amazon-braket-sdk" in allowed:  # It pins an older cloudpickle than dask's floor.
        pins = [pin for pin in pins if not pin.startswith("cloudpickle")]
    (folder / "pins.txt").write_text("\n".join(pins))
    wanted += ["--constraints", "pins.txt"]
    own = {"VIRTUAL_ENV": str(folder / "env"), "QGT_CACHE_DIR": str(folder / "cache")}
    programs = folder / "env/bin"
    call("uv", "venv", "--python", python, "env", folder=folder)
    call("uv", "pip", "install", *wanted, folder=folder, **own)
    listed = json.loads(call("uv", "pip", "list", "--format=json", folder=folder, **own))
    if foreign := {package["name"] for package in listed} & SDKS - allowed:
        raise RuntimeError(f"it brought {', '.join(sorted(foreign))}")
    for file, text in FILES.items():
        (folder / file).write_text(text)
    program, *args = job.split()
    call(programs / program, *args, folder=folder, **own)
    if (plugin := f"qgt-{extra}") in call(programs / "qgt", "plugins", folder=folder):
        call("uv", "pip", "uninstall", plugin, folder=folder, **own)
        if plugin in call(programs / "qgt", "plugins", folder=folder):
            raise RuntimeError("it is still listed after uninstalling")


def main(source: str, python: str, *extras: str) -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        wheels = Path(name) if source != "git" else None
        pins = floors() if source == "floors" else []
        for project in PROJECTS if wheels else ():
            call("uv", "build", "--wheel", "-o", wheels, folder=project, QGT_PIN_SIBLINGS="1")
        for extra in extras or EXTRAS:
            start, outcome = time.perf_counter(), "ok"
            with tempfile.TemporaryDirectory() as folder:
                try:
                    check(extra, python, wheels, pins, Path(folder))
                except RuntimeError as error:
                    failures, outcome = failures + 1, f"FAILED: {error}"
            print(f"{extra}: {outcome} ({time.perf_counter() - start:.0f} s)", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
