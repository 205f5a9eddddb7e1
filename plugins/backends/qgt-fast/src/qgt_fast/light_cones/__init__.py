"""Expectation values from the part of a circuit that can reach them, as a sum over paths.

Write <O> = <0| U* O U |0>. Going backwards from O, a gate cancels against its own inverse unless
it fails to commute with what O has become. The gates that are left are O's *light cone*.

Insert a basis state between those gates, in the ket U|0> and in the bra. A diagonal gate changes no
bit, so a qubit needs a new bit only after a one-qubit gate that turns it. Then

    <O> = the sum over all bits of a product of small factors:

    U[after, before]     for a one-qubit gate, on two bits of one qubit,
    exp(-i a s s')       for a ZZ gate, on one bit of each qubit, with s = +1 or -1,
    O[bra, ket]          for each qubit that O measures,

and their conjugates in the bra. The bits are the *variables* of a *network* of *factors*. To sum
over one, multiply the factors that hold it, which gives a tensor on their other variables. The cost
is exponential in the most variables that a tensor has, the *width*, and not in the size of the
cone: a tree costs about 4**depth however large it is. Gradients are one reverse sweep over the same
products. A network too large for memory is *sliced*: some variables are fixed, the rest is
summed for each of their values, and the results are added.

    ordering, contraction                  any network: a good order, slices, and the products
    neighbourhoods, ising, graph_states    Ising graph states, where equal cones are done once
    circuits, paths, pauli_words           any circuit of one- and two-qubit gates, with noise
"""
