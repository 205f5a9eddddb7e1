from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from qgt_braket import AtomEvolver, Limits, Schedule
from qgt_core import CapabilityError

AT_THE_LIMITS = Schedule(
    sites=np.array([[0.1, 0.3], [4.1, 0.3], [0.1, 4.3], [75.1, 76.3]]),
    times=np.array([0, 0.05, 3.95, 4.0]),
    rabi=np.array([0, 15.8, 15.8, 0]),
    phase=np.array([0, 99, -99, 0]),
    detuning=np.array([-125, 125, 0, 0]),
    local=np.zeros(4),
    pattern=np.zeros(4),
)


def test_values_at_the_limits_pass_and_reach_the_sdk_on_its_grids():
    program = AT_THE_LIMITS.fitted().native().to_ir()
    assert program.setup.ahs_register.sites[3] == [Decimal("75.1e-6"), Decimal("76.3e-6")]
    amplitude = program.hamiltonian.drivingFields[0].amplitude.time_series
    assert amplitude.values[1] == 15_800_000
    assert amplitude.times == [Decimal(t) for t in ("0", "5e-8", "3.95e-6", "4e-6")]


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("sites", [[0, 0], [3.99, 0], [0, 8], [0, 16]], "atoms 0 and 1 are 3.99 um apart"),
        ("sites", [[0, 0], [8, 0.01], [0, 8], [0, 16]], "two rows are 0.01 um apart"),
        ("sites", [[0, 0], [75.01, 0], [0, 8], [0, 16]], "span 75.01 x 16 um"),
        ("times", [0, 0.05, 3.95, 4.001], "lasts 4.001 us"),
        ("times", [0, 0.05, 0.0504, 4], "time points are 0 us apart"),
        ("times", [0.1, 0.2, 0.3, 0.4], "start at 0"),
        ("rabi", [0, 15.81, 1, 0], "Rabi frequency spans 0 to 15.81"),
        ("rabi", [0, np.nan, 1, 0], "Rabi frequency spans nan"),
        ("rabi", [0, 1, 1, 1], "Rabi frequency must start and end at 0"),
        ("rabi", [1, 1, 1, 0], "Rabi frequency must start and end at 0"),
        ("phase", [1, 1, 1, 1], "phase must start at 0"),
        ("detuning", [0, 126, 0, 0], "detuning spans 0 to 126"),
        ("pattern", [0, 1.1, 0, 0], "pattern"),
        ("local", [0, -1, -1, 0], "4 um apart, and the limit is 5 um"),
    ],
)
def test_the_simulator_is_held_to_every_limit(field, values, message):
    with pytest.raises(CapabilityError, match=message):
        AtomEvolver().sample([replace(AT_THE_LIMITS, **{field: np.array(values)})], 1)


def test_limits_apply_after_rounding():
    def with_second_atom(x, y):
        return replace(AT_THE_LIMITS, sites=np.array([[0, 0], [x, y], [0, 20], [0, 40]]))

    assert with_second_atom(3.996, 0.004).fitted().sites[1].tolist() == [4, 0]
    with_second_atom(2.84, 2.84).fitted(Limits(row_gap=1))
    with pytest.raises(CapabilityError, match=r"3\.9598 um apart"):
        with_second_atom(2.84, 2.84).fitted(Limits(row_gap=1, site_grid=0.1))
    with pytest.raises(CapabilityError, match="Rabi frequency changes by 316"):
        AT_THE_LIMITS.fitted(Limits(rabi_slew=250))
