"""What pictures of graphs share: where the nodes go, and captions that can be drawn."""

from typing import Any

import numpy as np

from qgt_core import Array, Graph

__all__ = ["caption", "layout"]


def layout(graph: Graph) -> Array:
    """(n, 2) points within [-1, 1] whose distances follow the graph's, or its positions'.

    Classical scaling gives the start. Stress majorisation then lowers the sum over pairs of
    (|x_i - x_j| - d_ij)^2 / d_ij^2.
    """
    from scipy.sparse.csgraph import shortest_path

    if graph.n == 1:
        return np.zeros((1, 2))
    if graph.positions is not None:
        distances = np.linalg.norm(graph.positions[:, None] - graph.positions, axis=2)
    else:
        distances = shortest_path(graph.adjacency(weighted=False), unweighted=True)
        distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    centring = np.eye(graph.n) - 1 / graph.n
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    points += np.random.default_rng(0).normal(scale=0.01, size=points.shape)
    weights = (1 - np.eye(graph.n)) / np.maximum(distances, 0.1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(100):
        gaps = np.linalg.norm(points[:, None] - points, axis=2)
        pulls = weights * distances / np.maximum(gaps, 1e-9)
        points = inverse @ (np.diag(pulls.sum(axis=1)) - pulls) @ points
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return points / max(np.abs(points).max(), 1e-9)


def caption(text: str) -> tuple[str, dict[str, Any]]:
    """A user's text on one line, and the keywords with which matplotlib draws it as it is.

    Installed fonts supply what the default one lacks. A character that none has is written as its
    escape, such as ``\\u6bd2``, never as an empty box.
    """
    from matplotlib import font_manager

    def lacking(characters: set[str], font: Any) -> set[str]:
        glyphs = font_manager.get_font(font_manager.findfont(font)).get_charmap()
        return {c for c in characters if ord(c) not in glyphs}

    text, default = " ".join(text.split()), font_manager.FontProperties()
    families, missing = list(default.get_family()), lacking(set(text), default)
    regular = {f.name for f in font_manager.fontManager.ttflist if f.weight in (400, "normal")}
    for family in sorted(regular - {"Last Resort High-Efficiency"}):  # That one draws the boxes.
        if not missing:
            break
        if (rest := lacking(missing, font_manager.FontProperties(family=[family]))) != missing:
            families, missing = [*families, family], rest
    shown = "".join(ascii(c)[1:-1] if c in missing else c for c in text)
    return shown, {"family": families, "parse_math": False}
