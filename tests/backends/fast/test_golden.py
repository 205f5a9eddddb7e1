import numpy as np
import pytest

from qgt_core import Correlators, execute, gradients, graph_programs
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
    for name in ("weights-and-depth", "single-precision", "graph-gradients", "shots"):
        assert checks[name] == "passed"
