"""Any program on a state vector.

lowering      turns steps into stages, by what their Hamiltonians hold
stages        runs of gates, and exponentials of whole Hamiltonians
pulses        Hamiltonians that change in time, as a sequence of those
simulation    runs the stages, measures, and differentiates
density       noise, on 4**n entries
"""
