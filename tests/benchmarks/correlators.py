"""The fast backend against other simulators: checks agreement, then prints times and ratios.

    python tests/benchmarks/correlators.py [SECTION ...] [--nodes N ...] [--out FOLDER]

With no section named, all run. Times are the least CPU time of repeated calls through qgt's public
functions, after compilation; for two threads and the GPU, the least wall time.
Peers come from ``pip install --group bench``, and data sets from the
folder in QGT_DATA. The exit status is 1 if a target is missed.
Qulacs must be built from source, with Boost. Without it, double precision counts as missed.
"""

import argparse
import itertools
import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "QGT_THREADS"):
    os.environ[variable] = "1"

import correlators_peers as peers  # noqa: E402
import numpy as np  # noqa: E402

from qgt_core import (  # noqa: E402
    Correlators,
    Graph,
    correlations,
    execute,
    get_backend,
    gradients,
    graph_programs,
    measure_correlations,
)

ANGLES = (0.3, 0.7, 0.5, 0.4, 0.2)
PEERS = {"single": (peers.qsim, peers.lightning), "double": (peers.qulacs, peers.lightning)}
CONTROL = "the machine's own limit"
MISSED = []


def ring_with_chords(n, edges_per_node=3.0):
    ring = [(q, (q + 1) % n) for q in range(n)]
    chords = [(i, j) for i, j in itertools.combinations(range(n), 2) if 1 < j - i < n - 1]
    extra = np.random.default_rng(n).permutation(chords)[: round((edges_per_node - 1) * n)]
    return Graph.from_edges(n, [*ring, *extra.tolist()])


def best(call, seconds=0.5, clock=time.process_time):
    """The shortest time among the calls that fit, and the result."""
    times, end = [], clock() + seconds
    while not times or clock() < end:
        start, result = clock(), call()
        times.append(clock() - start)
    return min(times), result


def ours(call, seconds=0.5, clock=time.process_time):
    call()
    return best(call, seconds, clock)


def agree(what, got, wanted, tolerance):
    if not (gap := np.abs(got - wanted).max()) <= tolerance:
        sys.exit(f"{what}: the results differ by {gap:.2g}, more than {tolerance:.2g}")
    return gap


def judge(what, value, unit, *, least=0.0, most=np.inf):
    met = least <= value <= most
    verdict = f" (target {least or most:g}: {'met' if met else 'MISSED'})"
    print(f"{what}: {float(f'{value:.3g}'):g} {unit}{verdict if least or most < np.inf else ''}")
    MISSED.extend([] if met else [what])


def ms(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):g} ms"


def weighted_sum(graph, precision, backend="fast"):
    """Random weights on the pairs i < j, and the call that gives their sum and its gradient."""
    weights = np.random.default_rng(0).normal(size=(graph.n, graph.n, 3, 3))
    weights *= np.triu(np.ones((graph.n, graph.n)), 1)[..., None, None] / graph.n
    options = {"backend": backend, "precision": precision}

    def run():
        programs = graph_programs([graph], ANGLES)
        (result,) = execute(programs, Correlators(), **options)
        assert result.method == "state vector"
        (slopes,) = gradients(programs, Correlators(), [weights], **options)
        return np.array([np.vdot(weights, result.values), *slopes])

    return weights, run


def data_set(name):
    import qgt_data

    return list(qgt_data.load(Path(os.environ["QGT_DATA"], "tu", f"{name}.zip")).graphs)


def values(options):
    """Two Ising layers. Each peer measures every product, or else hands its state to BLAS."""
    for n, precision in itertools.product(
        options.nodes or (10, 14, 18, 20, 22), options.precisions
    ):
        graph, times = ring_with_chords(n), {}
        call = partial(measure_correlations, [graph], ANGLES, backend="fast", precision=precision)
        own, (result,) = ours(call)
        assert result.method == "state vector"
        rivals = [p for p in PEERS[precision] if p is not peers.qulacs or find_spec("qulacs")]
        if len(rivals) < len(PEERS[precision]):
            print("MISSED: Qulacs is not installed, so the next ratios may be too high")
            MISSED.append("Qulacs")
        for peer, measures in itertools.product(rivals, (options.every, 0)):
            name = peer.__name__ + ("" if measures else " + BLAS")
            times[name], found = best(peer(graph, ANGLES, precision, measures))
            # The peers' long sums drift in single precision.
            wanted = peers.upper(result.values)[:: measures or 1]
            agree(name, found, wanted, 1e-10 if precision == "double" else 5e-3)
        what = f"values, {n} nodes, {precision}"
        print(f"{what}: fast {ms(own)}", *(f"{k} {ms(v)}" for k, v in times.items()), sep=", ")
        judge(what, min(v for k, v in times.items() if "+" not in k) / own, "x", least=10)
        whole = {k: v for k, v in times.items() if "+" in k or options.every == 1}
        judge(f"{what}, against a peer + BLAS", min(whole.values()) / own, "x", least=10)
        (options.out / f"{precision}-{n}.json").write_text(json.dumps({"fast": own} | whole))


def gradient(options):
    for n, precision in itertools.product(options.nodes or (16, 20), options.precisions):
        graph = ring_with_chords(n)
        weights, call = weighted_sum(graph, precision)
        own, found = ours(call)
        other, wanted = best(peers.lightning_adjoint(graph, ANGLES, precision, weights))
        agree("lightning", found, wanted, 1e-9 if precision == "double" else 2e-2)
        what = f"value and gradient, {n} nodes, {precision}: {ms(own)}, lightning {ms(other)}"
        judge(what, other / own, "x", least=15)


def unrelated_products(matrix):
    """Work in the cache with nothing shared, which shows the most that two threads can gain."""
    count = int(os.environ["QGT_THREADS"])
    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(lambda _: sum((matrix @ matrix)[0, 0] for _ in range(400)), range(2)))


def threads(options):
    jobs = {}
    for n, precision in itertools.product(options.nodes or (20, 22), options.precisions):
        graph = ring_with_chords(n)
        call = partial(correlations, graph, ANGLES, backend="fast", precision=precision)
        jobs[f"values, {n} nodes, {precision}"] = call
        jobs[f"value and gradient, {n} nodes, {precision}"] = weighted_sum(graph, precision)[1]
    base = ring_with_chords(14)
    batch = [base.relabel(np.random.default_rng(k).permutation(14)) for k in range(256)]
    jobs["values, 256 graphs of 14 nodes"] = partial(correlations, batch, ANGLES, backend="fast")
    jobs[CONTROL] = partial(unrelated_products, np.ones((150, 150)))
    times, found = dict.fromkeys(itertools.product(jobs, "12"), np.inf), {}
    for _, (what, count) in itertools.product(range(7), times):  # A shared machine's speed drifts.
        os.environ["QGT_THREADS"] = count
        seconds, found[what, count] = best(jobs[what], 0.15, time.perf_counter)
        times[what, count] = min(seconds, times[what, count])
    os.environ["QGT_THREADS"] = "1"
    for what in jobs:
        agree(what, np.array(found[what, "2"]), np.array(found[what, "1"]), 1e-5)
        one, two = times[what, "1"], times[what, "2"]
        least = 0 if what == CONTROL else 1.7
        judge(f"two threads, {what}: {ms(one)} to {ms(two)}", one / two, "x", least=least)


def memory(options):
    """The peak of the whole process so far, which is why this section comes first."""
    weighted_sum(ring_with_chords(26, 6), "single")[1]()
    unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    judge("value and gradient, 26 nodes, single", peak, "GB", most=4)


def xy(options):
    """Our time includes all the correlators; SciPy's is the layer alone."""
    angles = (*ANGLES[:2], 0.0)
    for n, (name, zz) in itertools.product(options.nodes or (16, 20), (("xy", 0), ("xxz", 0.5))):
        graph = ring_with_chords(n, 1.3)
        own, found = ours(partial(correlations, graph, angles, name, backend="fast"))
        other, state = best(peers.expm_multiply(graph, angles, zz))
        gap = agree(name, peers.upper(found), peers.from_state(state), 1e-10)
        what = f"{name}, {n} nodes, error {gap:.0e}: {ms(own)}, expm_multiply {ms(other)}"
        judge(what, other / own, "x", least=5)
        # The first layer acts on a real state, which halves its work.
        later = ours(partial(correlations, graph, (*angles, *angles[1:]), name, backend="fast"))[0]
        judge(f"  each later layer: {ms(later - own)}", other / (later - own), "x", least=5)


def cones(options):
    """Each data set is new to the process, so its planning is on the clock."""
    from qgt_fast.state_vector.devices import Device
    from qgt_fast.state_vector.graph_states import GraphStates

    correlations([ring_with_chords(n, 1.3) for n in (8, 40)], ANGLES, backend="fast")
    vectors = GraphStates(0, 1, np.array([ANGLES]), Device("cpu", np.float64))
    for name, limit, largest in (("MUTAG", 5, 24), ("NCI1", 180, 20)):
        graphs = data_set(name)
        seconds, found = best(partial(measure_correlations, graphs, ANGLES, backend="fast"), 0)
        judge(f"two layers on all {len(graphs)} graphs of {name}", seconds, "s", most=limit)
        largest = max(options.nodes or [largest])
        small = [k for k, g in enumerate(graphs) if g.n <= largest and "cones" in found[k].method]
        wanted = vectors.values([graphs[k] for k in small])
        gap = max(
            agree(name, found[k].values, w[0], 1e-10)
            for k, (w, _) in zip(small, wanted, strict=True)
        )
        print(f"  within {gap:.0e} of the state vector on {len(small)} of up to {largest} nodes")


def one_layer(options):
    def timed(graphs):
        return ours(partial(correlations, graphs, ANGLES[:3], backend="fast"))

    graph = ring_with_chords(20, 1.3)
    (own, found), (other, wanted) = timed(graph), best(peers.qsim(graph, ANGLES[:3], "single", 1))
    agree("qsim", peers.upper(found), wanted, 1e-4)
    judge(f"one layer, 20 nodes: {ms(own)}, qsim {ms(other)}", other / own, "x", least=2000)
    judge("one layer, all of NCI1", timed(data_set("NCI1"))[0], "s", most=2)
    judge("one layer, 1000 nodes, 2000 edges", timed(ring_with_chords(1000, 2))[0], "s", most=0.5)
    pairs = list(itertools.combinations(range(100), 2))
    complete = Graph.from_edges(100, pairs, np.random.default_rng(0).normal(size=len(pairs)) / 10)
    judge("one layer, weighted complete graph of 100", 1e3 * timed(complete)[0], "ms", most=20)


def gpu(options):
    import torch

    if options.device != "torch" and not torch.cuda.is_available():
        print("gpu: not run, since torch sees no GPU")
        return
    for n in options.nodes or (20,):
        graph = ring_with_chords(n)
        weights, call = weighted_sum(graph, "single", get_backend("fast", device=options.device))
        device = options.device.replace("torch", "cpu")
        own, found = ours(call, clock=time.perf_counter)
        peer = peers.torch_autograd(graph, ANGLES, weights, device)
        other, wanted = ours(peer, clock=time.perf_counter)
        agree("autograd", found, wanted, 2e-2)
        what = f"torch on {device}, {n} nodes: {ms(own)}, autograd {ms(other)}"
        judge(what, other / own, "x", least=5)


def figure(options):
    """Draws what ``values`` has left in the folder."""
    from matplotlib.figure import Figure

    picture = Figure(figsize=(9, 3.8), layout="constrained")
    colours = {"fast": "C3", "qsim": "C0", "qulacs": "C2", "lightning": "C7"}
    for axes, precision in zip(picture.subplots(1, 2, sharey=True), PEERS, strict=True):
        files = options.out.glob(f"{precision}-*.json")
        rows = dict(sorted((int(f.stem.split("-")[1]), json.loads(f.read_text())) for f in files))
        for name in next(iter(rows.values()), ()):
            times, style = (
                [row.get(name, np.nan) for row in rows.values()],
                "o--" if "+" in name else "o-",
            )
            axes.semilogy(list(rows), times, style, color=colours[name.split()[0]], label=name)
        axes.set(title=f"All correlators, {precision} precision", xlabel="nodes", xticks=list(rows))
        axes.grid(alpha=0.3)
        axes.legend()
    picture.axes[0].set_ylabel("seconds, two Ising layers, one thread")
    picture.savefig(options.out / "fast.png", dpi=110)
    print(f"figure: {options.out / 'fast.png'}")


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (memory, values, gradient, threads, xy, cones, one_layer, gpu, figure)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--nodes", type=int, nargs="+", help="in place of a section's own sizes")
    parser.add_argument("--precisions", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument(
        "--every",
        type=int,
        default=1,
        metavar="K",
        help="peers measure only every K-th product, which gives a lower bound on the ratio",
    )
    parser.add_argument("--device", default="cuda", help='for gpu; "torch" tries it on the CPU')
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "qgt-correlators"))
    arguments = parser.parse_args()
    arguments.sections = arguments.sections or list(SECTIONS)
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.sections:
        if name in ("cones", "one-layer") and not os.environ.get("QGT_DATA"):
            print(f"{name}: not run; set QGT_DATA to a folder with tu/MUTAG.zip and tu/NCI1.zip")
        else:
            SECTIONS[name](arguments)
    sys.exit(bool(MISSED))
