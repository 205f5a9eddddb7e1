"""Programs on all 2**n amplitudes, with adjoint gradients.

For a step exp(-i a G), the derivative of <O> by a is 2 Im <adjoint| G |state>, where the state is
the one just after the step, and the adjoint is O times the final state, taken back to the same
point. So a gradient undoes each step on two vectors, and memory does not grow with depth.

    register, cpu/, gpu    the few operations on a batch of states that a device supplies
    devices                what fits, and how batches are spread over threads
    layers, graph_states   graph states, many graphs at a time, and all their correlators
    programs/              any other program: gates, Hamiltonians, pulses, resets and noise
"""
