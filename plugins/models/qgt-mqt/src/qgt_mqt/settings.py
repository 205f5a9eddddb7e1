"""The choices of a training run."""

from dataclasses import dataclass

from qgt_core import InputError

NETWORK_PRESETS = ("default", "classical")
PRESETS = (*NETWORK_PRESETS, "polynomial", "continuation")
MAPPINGS = ("jordan-wigner", "bravyi-kitaev")
_RANGES = {
    "width": (2, 12),
    "layers": (1, 64),
    "features": (2, 1024),
    "added": (0, 5000),
    "steps": (0, 10**7),
    "head_steps": (0, 10**6),
    "states": (1, 20),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Settings:
    """How a model is built and trained.

    Attributes:
        preset: "default" is quantum attention. The others are the controls.
        width: Numbers in a token, which is also qubits in a register of the attention circuit.
        layers: Attention layers.
        features: Inputs of the head. By default it grows with the dimension of the frames.
        added: Geometries to add between the frames. By default, enough for the features.
        steps: AdamW steps on the whole network. 0 leaves the encoder untrained.
        head_steps: The most conjugate-gradient steps on the head. By default, fewer the larger
            the molecule is.
        states: How many of the lowest states with the molecule's spin to learn.
        tolerance: In mHa. Training fails unless the largest error that it finds is below this, and
            predictions are flagged above it.
        orbitals: Those of an active space: "casscf" for the lowest CASSCF minimum, "hartree-fock",
            or where CASSCF starts, as orbital numbers ("4,5,8") or atomic orbitals ("N 2p").
    """

    preset: str = "default"
    width: int = 8
    layers: int = 6
    features: int | None = None
    added: int | None = None
    steps: int = 30
    head_steps: int | None = None
    seed: int = 0
    states: int = 1
    tolerance: float = 0.1
    orbitals: str = "casscf"

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {self.preset!r}.")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and (value != int(value) or not least <= value <= most):
                option = f"--{name.replace('_', '-')}"
                raise InputError(f"{option} must be a whole number from {least} to {most:,}.")
        if not 1e-6 <= self.tolerance <= 1e6:
            raise InputError("--tolerance must be a number of mHa from 0.000001 to 1,000,000.")
        object.__setattr__(self, "orbitals", self.orbitals.strip().lower())

    @property
    def feature_count(self) -> int:
        """``features``, or the paper's number while it is not settled."""
        return self.features or 2 * self.width
