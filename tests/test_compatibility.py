"""Every cell of docs/compatibility.md, against explicit matrices that no backend uses."""

import functools

import numpy as np
import pytest
from reference.compatibility import BACKENDS, JOBS, modes

from qgt_core import CapabilityError, execute, get_backend
from qgt_core.conformance import reference


@functools.cache
def built(title):
    job = JOBS[title]()
    return job, reference.expected(*job)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("title", JOBS)
def test_cell(title, backend):
    job, expected = built(title)
    program, observable = job
    if not get_backend(backend).capabilities.all_correlators and expected.ndim == 4:
        expected = (expected + expected.swapaxes(2, 3)) / 2
    declared = modes(backend, job)
    for mode, shots in {"exact": None, "shots": declared.get("shots", 10)}.items():
        run = functools.partial(
            execute, [program], observable, backend=backend, shots=shots, seed=0
        )
        if mode not in declared:
            with pytest.raises(CapabilityError, match=backend):
                run()
            continue
        (result,) = run()
        stated = 0 if result.errors is None else result.errors
        allowed = stated + 1e-5 if shots is None else 5 * stated + 10 / shots
        assert np.all(np.abs(result.values - expected) <= allowed)
