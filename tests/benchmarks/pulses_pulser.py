"""One job of pulses.py on pulser-simulation, which may live in another environment.

It reads the schedule from an npz file, and writes the CPU seconds and the final probabilities.
"""

import sys
import time

import numpy as np
import pulser
from pulser_simulation import QutipEmulator

job, device = np.load(sys.argv[1]), pulser.MockDevice
sites = job["sites"] * (device.interaction_coeff / job["c6"]) ** (1 / 6)
grid = np.arange(round(1000 * job["times"][-1])) / 1000  # It samples each nanosecond.
rabi, detuning = (
    pulser.CustomWaveform(np.interp(grid, job["times"], job[key])) for key in ("rabi", "detuning")
)
sequence = pulser.Sequence(pulser.Register.from_coordinates(sites, prefix="q"), device)
sequence.declare_channel("all", "rydberg_global")
sequence.add(pulser.Pulse(rabi, detuning, 0), "all")
emulator = QutipEmulator.from_sequence(sequence, evaluation_times="Minimal")
start = time.process_time()
result = emulator.run()
seconds = time.process_time() - start
state = result.get_final_state().full().ravel()[::-1]  # Its excited state comes first.
np.savez(sys.argv[2], seconds=seconds, probabilities=np.abs(state) ** 2)
