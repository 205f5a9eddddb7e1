"""An observable: the product of one Pauli matrix over each run of consecutive qubits.

    qgt correlate DATA --angles 0.3,0.7,0.2 --observable strings:length=3:axis=Z

From the terms, core derives exact values, shots, gradients and light cones.
"""

from dataclasses import dataclass

from qgt_core import InputError, PauliObservable, PauliTerm


@dataclass(frozen=True)
class Strings(PauliObservable):
    """S[i] = <P(i) P(i + 1) ... P(i + length - 1)>, with P = ``axis``."""

    length: int = 3
    axis: str = "Z"

    def shape(self, n: int) -> tuple[int, ...]:
        if not 0 < self.length <= n or self.axis not in ("X", "Y", "Z"):
            raise InputError(f"{self} needs an axis among X, Y, Z and a length from 1 to {n}.")
        return (n - self.length + 1,)

    def terms(self, n: int) -> list[list[PauliTerm]]:
        runs = (tuple(range(i, i + self.length)) for i in range(n - self.length + 1))
        return [[PauliTerm(1.0, self.axis * self.length, run)] for run in runs]
