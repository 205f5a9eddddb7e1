import numpy as np
import pytest
from backends.fast.published import cut, kicked_ising, qaoa, regular_tree

from qgt_core import Correlators, execute, gradients, graph_programs
from qgt_core.conformance import assert_conforms
from support import golden, golden_graph, qgt_json


@pytest.mark.parametrize("case", golden("correlators")["cases"])
def test_golden_values_and_gradients(case):
    programs = graph_programs([golden_graph(case)], case["angles"], case["hamiltonian"])
    (result,) = execute(programs, Correlators(), backend="fast")
    np.testing.assert_allclose(result.values, case["correlators"], atol=1e-10, rtol=0)
    (slopes,) = gradients(programs, Correlators(), [np.ones_like(result.values)], backend="fast")
    np.testing.assert_allclose(slopes, case["gradient_of_sum"], atol=1e-5, rtol=0)


def test_it_conforms():
    checks = {c["name"]: c["status"] for c in qgt_json("check-backend", "fast")["checks"]}
    assert {name for name, status in checks.items() if status != "passed"} <= {
        "noise",
        "approximation",
    }
    assert_conforms("fast:noise=0.01", ["noise"])


@pytest.mark.parametrize("name", ["mean Z", "weight 10"])
def test_kicked_ising(name):
    (case,) = (case for case in golden("kicked-ising")["cases"] if case["name"] == name)
    program, observable = kicked_ising(case, np.arange(1, 17, 5) * np.pi / 32)
    (result,) = execute([program], observable, backend="fast")
    np.testing.assert_allclose(result.values, case["values"][1::5], atol=1e-9, rtol=0)


@pytest.mark.parametrize("depth", range(1, 7))
def test_qaoa_on_a_tree(depth):
    case = golden("qaoa")["depths"][str(depth)]
    tree = regular_tree(depth)
    (result,) = execute([qaoa(tree, case["gamma"], case["beta"])], cut(tree, 1), backend="fast")
    assert result.values == pytest.approx(case["cut"], abs=1e-9)
