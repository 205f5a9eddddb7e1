"""Which graphs quantum walks tell apart, beside the 1-WL test."""

from qgt_gtqc.distinguish.classes import Stage, Verdict, walk_classes
from qgt_gtqc.distinguish.colours import wl_classes

__all__ = ["Stage", "Verdict", "walk_classes", "wl_classes"]
