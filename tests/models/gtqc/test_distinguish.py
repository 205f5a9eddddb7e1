import itertools

import networkx as nx
import numpy as np
import pytest

import qgt_data
from qgt_core import CapabilityError, Graph, QgtWarning, execute
from qgt_core.cache import using_cache
from qgt_core.walks import Occupations, walk_programs
from qgt_gtqc.distinguish import classes, walk_classes, wl_classes
from qgt_gtqc.distinguish.classes import numbered, separate
from qgt_gtqc.distinguish.invariants import WALKS, invariant
from qgt_gtqc.reproduce.twins import SIX_NODES, STRONGLY_REGULAR
from support import qgt, qgt_error, qgt_json, random_graph

pytest.importorskip("qgt_fast")


def ours(graph):
    return Graph.from_edges(len(graph), nx.convert_node_labels_to_integers(graph).edges)


def theirs(graph):
    return nx.from_numpy_array(graph.adjacency())


def shuffled(graph, seed=0):
    return graph.relabel(np.random.default_rng(seed).permutation(graph.n))


def test_all_graphs_of_six_nodes_or_fewer_are_apart_and_their_copies_are_not():
    atlas = [ours(graph) for graph in nx.graph_atlas_g()[1:209]]
    copies = [shuffled(graph, seed) for seed, graph in enumerate(atlas)]
    assert walk_classes(atlas + copies).class_of == list(range(208)) * 2


@pytest.mark.parametrize("scale", [1e-300, 1e-6, 1, 2**0.5, 1e9, 1e300])
def test_weights_of_any_size_count_and_copies_stay_together(scale):
    graph = random_graph(9, weighted=True)
    graph = graph.replace(weights=graph.weights * scale)
    nudged = graph.replace(weights=graph.weights * np.r_[1 + 1e-6, np.ones(len(graph.edges) - 1)])
    graphs = [graph, shuffled(graph), nudged, graph.replace(weights=graph.weights * 2)]
    assert walk_classes(graphs).class_of == wl_classes(graphs) == [0, 0, 1, 2]


@pytest.mark.parametrize(
    "graph",
    [
        ours(nx.star_graph(30)),
        ours(nx.path_graph(30)),
        ours(nx.barbell_graph(10, 4)),
        ours(nx.disjoint_union(nx.petersen_graph(), nx.empty_graph(15))),
        random_graph(24, 0.9),
        random_graph(24, 0.2, weighted=True),
    ],
)
def test_copies_differ_by_far_less_than_the_tolerance(graph):
    verdict = walk_classes([graph, shuffled(graph)])
    assert verdict.classes == 1
    assert [stage.graphs for stage in verdict.stages] == [2] * len(WALKS)
    assert all(stage.spread < stage.tolerance / 10 < 1e-10 for stage in verdict.stages)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("n", [7, 22])
def test_the_error_bound_holds_against_a_taylor_series_in_extended_precision(n):
    graph, walk = random_graph(n, 0.3, weighted=True), WALKS[2]
    pairs = [frozenset(pair) for pair in itertools.combinations(range(n), 2)]
    couplings = graph.adjacency()
    hops = [
        (x, y, 2 * couplings[tuple(a ^ b)])
        for (x, a), (y, b) in itertools.product(enumerate(pairs), repeat=2)
        if len(a & b) == 1 and couplings[tuple(a ^ b)]
    ]
    rows, columns, entries = map(np.array, zip(*hops, strict=True))
    state = np.zeros(len(pairs), np.clongdouble)
    state[pairs.index(frozenset(graph.edges[0].tolist()))] = 1
    for _ in range(128):
        term = state
        for order in range(1, 26):
            moved = np.zeros_like(state)
            np.add.at(moved, rows, entries * term[columns])
            term = moved * -1j * walk.time(graph) / (128 * order)
            state = state + term
    exact = np.abs(state) ** 2
    values, error = invariant(graph, walk._replace(starts=lambda g: g.edges[:1]))
    assert np.abs(values - [np.sqrt(exact @ exact), *np.sort(exact)]).max() < error / 10
    (result,) = execute(walk_programs(graph, graph.edges[:1], walk.time(graph)), Occupations(2))
    assert np.abs(result.values - exact).sum() < error


def test_only_a_gap_between_error_intervals_separates():
    chain = np.array([[0.0, 5], [1.9, 5], [3.8, 5], [5.9, 5], [0.0, 7.1], [0.0, 7.2]])
    parts = sorted(rows.tolist() for rows in separate(chain, np.ones(6)))
    assert parts == [[0, 1, 2], [3], [4, 5]]
    assert len(list(separate(chain, np.array([1, 1, 1, 10, 1, 1])))) == 1


def test_strongly_regular_graphs_need_two_particles():
    verdict = walk_classes(STRONGLY_REGULAR)
    assert [stage.classes for stage in verdict.stages] == [1, 1, 2]
    assert wl_classes(STRONGLY_REGULAR) == [0, 0]


def test_a_long_cycle_differs_from_two_short_ones():
    halves = nx.disjoint_union(nx.cycle_graph(150), nx.cycle_graph(150))
    assert walk_classes([ours(nx.cycle_graph(300)), ours(halves)]).classes == 2


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_wl_agrees_with_networkx():
    atlas = nx.graph_atlas_g()[1:500]
    forks = [nx.path_graph(30), nx.path_graph(30)]  # They need many rounds.
    for graph, node in zip(forks, (13, 14), strict=True):
        graph.add_edge(node, 30)
    graphs = atlas + forks
    expected = numbered(nx.weisfeiler_lehman_graph_hash(g, iterations=len(g)) for g in graphs)
    assert wl_classes(map(ours, graphs)) == expected
    assert len(set(expected)) < len(graphs)


def test_walks_past_the_limit_are_skipped_aloud():
    with pytest.warns(QgtWarning, match="2 graphs .* --max-amplitudes 14400 "):
        verdict = walk_classes(STRONGLY_REGULAR, max_amplitudes=1000)
    assert verdict.classes == 1
    assert [stage.skipped for stage in verdict.stages] == [0, 0, 2, 2]


def test_a_backend_without_an_error_bound_is_refused():
    pytest.importorskip("qgt_numpy")
    with pytest.raises(CapabilityError, match="does not bound its error"):
        walk_classes(SIX_NODES, backend="numpy")


def test_a_second_run_reads_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("qgt_core.cache._WORTH_STORING_SECONDS", 0)
    monkeypatch.setattr("qgt_core.cache._DISK_BYTES_PER_SECOND", np.inf)
    monkeypatch.setattr(classes, "_PIECE_GRAPHS", 2)
    graphs = [*STRONGLY_REGULAR, shuffled(STRONGLY_REGULAR[0])]
    with using_cache(tmp_path):
        first = walk_classes(graphs)
        monkeypatch.setattr("qgt_gtqc.distinguish.invariants.execute", None)
        assert walk_classes(graphs) == first
    assert first.class_of == [0, 1, 0]


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("g6", nx.write_graph6),
        ("gml", nx.write_gml),
        ("graphml", nx.write_graphml),
        ("edgelist", lambda graph, path: nx.write_edgelist(graph, path, data=False)),
    ],
)
def test_the_command_reads_a_folder_in_any_format(tmp_path, suffix, write):
    for k, graph in enumerate([*SIX_NODES, shuffled(SIX_NODES[0])]):
        write(theirs(graph), tmp_path / f"{k}.{suffix}")
    found = qgt_json("distinguish", tmp_path)
    assert (found["graphs"], found["classes"], found["wl_classes"]) == (3, 2, 1)
    assert (found["pairs"], found["pairs_apart"], found["wl_pairs_apart"]) == (3, 2, 0)
    assert found["class_of"] == [0, 1, 0]


def test_the_text_names_what_is_left_and_what_was_ignored(tmp_path):
    (tmp_path / "a.xyz").write_text("2\n\nH 0 0 0\nH 0 0 1\n2\n\nH 0 0 0\nF 0 1 0\n")
    text = qgt("distinguish", tmp_path / "a.xyz").stdout
    assert "1 of 2" in text and "Not told apart" in text and "Labels and features were" in text
    assert "6 of 6" in qgt("distinguish", "covers").stdout


def test_one_graph_and_bad_input(tmp_path):
    (tmp_path / "one.g6").write_text("@\n")
    assert qgt_json("distinguish", tmp_path / "one.g6")["classes"] == 1
    assert "absent.g6" in qgt_error("distinguish", tmp_path / "absent.g6")
    assert "--max-amplitudes" in qgt_error("distinguish", "covers", "--max-amplitudes", 0)


def test_a_real_family_with_copies(data_dir):
    graphs = qgt_data.load(data_dir / "expressivity/srg/sr251256.g6").graphs
    assert walk_classes([*graphs, shuffled(graphs[3])]).class_of == [*range(15), 3]
