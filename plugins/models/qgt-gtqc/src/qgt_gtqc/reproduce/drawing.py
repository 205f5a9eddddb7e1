"""Small graphs with coloured nodes, for the studies' figures."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from qgt_core import Array, Graph

SPIN_COLOURS = ("white", "C3")


def draw_graph(
    panel: Axes, graph: Graph, points: Array, colours: Any, title: str, size: float, **style: Any
) -> None:
    """Draw ``graph`` with its nodes at ``points``. ``style`` goes to ``scatter``."""
    panel.add_collection(LineCollection(list(points[graph.edges]), color="0.55", linewidths=0.9))
    x, y = points.T
    panel.scatter(x, y, size, colours, edgecolors="k", linewidths=0.5, zorder=3, **style)
    panel.set_title(title, size=10)
    panel.set_aspect("equal")
    panel.margins(0.1)
    panel.set_axis_off()
