"""Running a large program as many small ones.

In <0| U* P U |0>, every gate that P cannot see cancels against its inverse. What is left is the
light cone of P's qubits: going backwards in time, the gates that touch the qubits found so far.
If the cones of two qubits do not meet, their states are independent:

    <P_i Q_j> = <P_i> <Q_j>.

So all values follow from small programs, and equal ones need to run only once. One Ising layer on
any set of molecules has about twenty distinct cones, of up to eight qubits.

``cones`` finds the cones, ``factors`` writes each value as a sum of products of Pauli words on
them, and ``workload`` decides what a backend runs and puts the values together again.
"""
