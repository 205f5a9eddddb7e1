"""Mutated files for each parser that qgt has of its own. Each must give data or an InputError.

    OMP_NUM_THREADS=1 python tests/benchmarks/fuzz_readers.py [INPUTS [PARSER...]]

The default is 100,000 inputs for each parser, with 2 s of CPU time for one input and 2 GB of
address space in all. Files stay in memory. The tests run the first few hundred of each.
"""

import io
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
import zipfile
from collections import Counter
from functools import partial

import numpy as np

from qgt_core import InputError, QgtWarning, registry
from qgt_data import File, Reading, loading
from qgt_data.labels.label_files import attach_labels
from qgt_data.labels.node_tables import attach_nodes

SECONDS, BYTES = 2, 2 * 10**9

MOLECULE = """m
  test    3D

  2  1  0  0  0  0  0  0  0  0999 V2000
    0.0000    0.0000    0.0000 C   0  0
    1.4000    0.0000    0.1000 O   0  0
  1  2  1  0
M  END
> <y>
1.5

$$$$
"""
QM9 = "1\ngdb 7" + "\t1.5" * 15 + "\nH 0 0 2.5*^-6 0.1\n1.0\n[H]\t[H]\nInChI=1S/H\n"
MASKS = {"train_masks": [[1, 0, 0]], "test_masks": [[0, 1, 1]]}
ARRAYS = {"edges": [[0, 1], [1, 2]], "node_features": [[0.5]] * 3, "node_labels": [0, 1, -1]}


def npy(values):
    np.save(file := io.BytesIO(), np.array(values, dtype=np.array(values).dtype.kind + "4"))
    return re.sub(rb" +\n", b"\n", file.getvalue(), count=1)[10:]


# Parser: (reader, samples). A sample's first file goes to the reader.
SAMPLES = {
    "edges": ("edges", [
        {"g.txt": "# c\n0 1 0.5\n1 2 2\n"},
        {"g.csv": 'Title\ngraph;source;target;weight;type\na;x;"y z";1,5;s\nb;1;2;3;d\nb;4\n'},
        {"g.edgelist": "a b {'weight': 2}\nb c {'weight': 1e-3}\n"},
    ]),
    "smiles": ("smiles", [
        {"m.csv": "id,smiles,a,b\n1,CO,1,\n2,[Na+],0,1\n"},
        {"m.smi": "C[C@H](O)N |&1:1| a b\nO\tc\n"},
    ]),
    "sdf": ("sdf", [{"m.sdf": MOLECULE}]),
    "xyz": ("xyz", [
        {"m.xyz": '1\nE=-1.5D+02 e=2 name="a b"\nH 0 0 0\n1\n-5.1 gap: 2\nh 0,5 0 1\n'},
        {"m.xyz": "2\nProperties=species:S:1:pos:R:3 pbc=F\nH 0 0 0\nO 0 0 1\n"},
        {"m.xyz": QM9},
    ]),
    "graph6": ("graph6", [{"g.g6": ">>graph6<<DQc\nA_\n"}, {"g.s6": ":DaY_~\n"}]),
    "gml": ("gml", [
        {"g.gml": 'graph [ node [ id 1 label "a" ] edge [ source 1 target 1 weight 1e-05 ] ]'},
    ]),
    "mtx": ("mtx", [
        {"g.mtx": "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 2 1\n"},
        {"g.mtx": "%%MatrixMarket matrix array integer general\n2 2\n0\n1\n1\n0\n"},
    ]),
    "npz": ("npz", [{f"{name}.npy": npy(v) for name, v in (ARRAYS | MASKS).items()}]),
    "tu": ("tu", [{
        "t_A.txt": "1, 2\n2, 1\n", "t_graph_indicator.txt": "1\n1\n2\n",
        "t_graph_labels.txt": "0\n1\n", "t_node_labels.txt": "0,1\n1,1\n2,0\n",
        "t_edge_attributes.txt": "0.5\n0.5\n",
    }]),
    "gin": ("gin", [{"g.txt": "2\n2 1\n7 1 1 .5\n7 1 0 .5\n1 0\n4 0 2\n"}]),
    "ogb": ("ogb", [{
        "raw/edge.csv": "0,1\n", "raw/num-node-list.csv": "2\n1\n",
        "raw/num-edge-list.csv": "1\n0\n", "raw/node-feat.csv": "5,0\n6,1\n5,0\n",
        "raw/graph-label.csv": "0,\n1,1\n",
    }]),
    "labels": ("graph6", [
        {"g.g6": "A_\nA?\n", "labels": ",graph,y\n0,2,yes\n1,1,no\n"},
        {"g.g6": "A_\nA?\n", "labels": "Results\n1 of g.g6\t1,5\n2 of g.g6\t2\n"},
    ]),
    "nodes": ("graph6", [
        {"g.g6": "A_\n", "nodes": "node,f,type,label,split\n1,.5,a,x,train\n0,2,b,,test\n"},
        {"g.g6": "A_\n", "nodes": "id;y;train_mask\n0;1;True\n1;2;0\n2;1;0\n"},
    ]),
}  # fmt: skip
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#%'(),-.0129:;=?[\\]e{|}~\xff"),
    *b"nan inf -1 1e999 99999 99999999999999999999 1,234 graph $$$$ True".split(),
    *(text.encode() for text in "\xa0\u2212\u00b2\u0663\ufeff\u2028"),
]


def mutated(content, rng):
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        start = rng.randrange(len(content) + 1)
        end, kind = start + rng.choice((0, 1, 1, 2, 8)), rng.random()
        if kind < 0.6:
            new = rng.choice(PIECES)
        elif kind < 0.8:
            new = content[(other := rng.randrange(len(content) + 1)) : other + rng.randrange(30)]
        else:
            new = rng.randbytes(rng.randrange(2))
        content = content[:start] + new + content[end:]
    return content


def as_npz(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            length = (content.find(b"\n") + 1).to_bytes(2, "little")
            archive.writestr(name, b"\x93NUMPY\1\0" + length + content)
    return {"g.npz": file.getvalue()}


def read(reader, contents, reading):
    files = {}
    for name, content in contents.items():
        opener = partial(io.BytesIO, content)
        files[name.lower()] = File(name, name, len(content), opener, "utf-8-sig", files)
    first = next(iter(files.values()))
    if reader.recognises:
        reader.recognises(first, reading)
    records = reader.read(first, reading)
    if not records.graphs:
        first.fail("there is no graph in it.")
    if "labels" in files:
        attach_labels(records, files["labels"], reading, by_row=True)
    if "nodes" in files:
        attach_nodes(records, files["nodes"], reading)
    for graph in loading._dataset(records, reading, "/", strict=False):
        assert graph.edges.max(initial=0) < graph.n
        assert graph.weights is None or np.isfinite(graph.weights).all()


def fuzz(parser, count):
    """How many inputs were read and refused, and one input for each other outcome."""
    name, samples = SAMPLES[parser]
    reader, rng = registry.load("reader", name), random.Random(parser)
    outcomes, faults, reading = Counter(), {}, Reading(skip_bad_rows=True)
    for _ in range(count):
        sample = rng.choice(samples)
        contents = {k: v if isinstance(v, bytes) else v.encode() for k, v in sample.items()}
        victim = parser if parser in contents else rng.choice(list(contents))
        contents[victim] = mutated(contents[victim], rng)
        try:
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            read(reader, as_npz(contents) if parser == "npz" else contents, reading)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes["faults"] += 1
            where = [f for f in traceback.extract_tb(error.__traceback__) if "qgt_" in f.filename]
            place = f"{where[-1].name}, line {where[-1].lineno}" if where else ""
            faults.setdefault(f"{type(error).__name__} in {place}", (error, contents[victim]))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes, faults


def too_slow(*_):
    raise AssertionError(f"over {SECONDS} s")


def main(count=100_000, *parsers):
    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    warnings.simplefilter("ignore", QgtWarning)
    warnings.simplefilter("ignore", SyntaxWarning)  # From numpy, on a damaged header.
    failed = False
    for parser in parsers or SAMPLES:
        start = time.process_time()
        outcomes, faults = fuzz(parser, int(count))
        print(f"{parser}: {dict(outcomes)}, {time.process_time() - start:.1f} s", flush=True)
        for place, (error, content) in faults.items():
            print(f"  {place}: {str(error)[:100]}\n    {content!r}", flush=True)
        failed = failed or bool(faults)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
