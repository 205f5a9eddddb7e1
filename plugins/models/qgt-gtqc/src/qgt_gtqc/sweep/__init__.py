"""``qgt gtqc sweep``: what a trained model scores on a device, and what that costs."""

from qgt_gtqc.sweep.cli import sweep

__all__ = ["sweep"]
