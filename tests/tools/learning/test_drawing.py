import io
import warnings

import numpy as np
import pytest

from qgt_core import Graph
from qgt_data.drawing import caption, layout


def test_a_ring_is_drawn_as_a_circle():
    points = layout(Graph.from_edges(8, [(k, (k + 1) % 8) for k in range(8)]))
    radii = np.linalg.norm(points, axis=1)
    np.testing.assert_allclose(radii, radii[0], rtol=1e-3)
    assert np.abs(points).max() == pytest.approx(1)


def test_any_caption_is_drawn_without_boxes_or_warnings():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    text, keywords = caption("毒 $x^$\nb")
    assert text in ("毒 $x^$ b", "\\u6bd2 $x^$ b")
    assert not any("Last Resort" in family for family in keywords["family"])
    figure.text(0, 0, text, **keywords)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure.savefig(io.BytesIO())
