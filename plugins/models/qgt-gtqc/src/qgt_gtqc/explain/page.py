"""Explanations as one HTML page, which holds its own pictures and runs no script."""

import copy
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_data.drawing import layout
from qgt_gtqc.explain.effects import Effect, Explanation

_WIDTH, _HEIGHT = 460, 340
_ROWS, _ARCS = 6, 3
_RAISES, _LOWERS = np.array([0.90, 0.38, 0.22]), np.array([0.20, 0.50, 0.80])
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 72em; margin: 2em auto;
       padding: 0 1em; background: white }
section { border-top: 1px solid #ccc; margin-top: 1.5em; break-inside: avoid }
section > div { display: flex; flex-wrap: wrap; gap: 1em; align-items: flex-start }
h2 { font-size: 1.1em; overflow-wrap: anywhere }
svg { max-width: 100%; height: auto }
th { text-align: left; border-bottom: 1px solid #ccc }
td { padding: .1em .5em; max-width: 14em; overflow-wrap: anywhere }
td + td { text-align: right; font-variant-numeric: tabular-nums }
"""
_LEGEND = """
<p>An <b>effect</b> is the prediction minus the prediction without that part.
<b style="color:#c4481f">Red</b> raises it and <b style="color:#266bb0">blue</b> lowers it; each
picture has its own scale. A <b>pair</b>'s figure is the sum of two effects minus the effect of
deleting both, and dashed arcs join the strongest pairs. Effects describe the model, which may be
wrong about the chemistry.</p>
"""


def _tint(share: float) -> tuple[float, ...]:
    """White at 0, and the full colour at 1 or -1."""
    return tuple((1 - abs(share) * (1 - (_RAISES if share > 0 else _LOWERS))).tolist())


def _hex(share: float) -> str:
    return "#" + bytes(round(255 * channel) for channel in _tint(share)).hex()


def _largest(effects: Sequence[Effect]) -> float:
    return (abs(effects[0].effect) if effects else 0.0) or 1.0


def _molecule(explanation: Explanation, shares: dict[int, float]) -> tuple[str, Array]:
    """RDKit's drawing as the inside of an SVG element, and where its atoms are."""
    from rdkit.Chem.Draw import rdMolDraw2D

    molecule: Any = copy.copy(explanation.subject.molecule)
    for atom in molecule.GetAtoms():
        atom.SetProp("atomNote", str(atom.GetIdx() + 1))
    canvas = rdMolDraw2D.MolDraw2DSVG(_WIDTH, _HEIGHT)
    options: Any = canvas.drawOptions()
    options.useBWAtomPalette()
    options.padding, options.highlightRadius, options.fixedBondLength = 0.08, 0.42, 45
    options.atomHighlightsAreCircles, options.annotationFontScale = True, 0.6
    colours = {atom: _tint(share) for atom, share in shares.items()}
    rdMolDraw2D.PrepareAndDrawMolecule(
        canvas, molecule, highlightAtoms=list(colours), highlightAtomColors=colours
    )
    points = np.array([list(canvas.GetDrawCoords(k)) for k in range(molecule.GetNumAtoms())])
    canvas.FinishDrawing()
    opening = canvas.GetDrawingText().partition("<svg")[2]
    return opening.partition(">")[2].rpartition("</svg>")[0], points


def _plain_graph(explanation: Explanation, shares: dict[int, float]) -> tuple[str, Array]:
    graph = explanation.subject.graph
    points = layout(graph) * (_HEIGHT / 2 - 20) + (_WIDTH / 2, _HEIGHT / 2)
    lines = " ".join(f"M{a:.1f},{b:.1f} L{c:.1f},{d:.1f}" for (a, b), (c, d) in points[graph.edges])
    nodes = (
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="11" fill="{_hex(shares.get(k, 0))}" stroke="#555"/>'
        f'<text x="{x:.1f}" y="{y + 4:.1f}" font-size="11" text-anchor="middle">{k}</text>'
        for k, (x, y) in enumerate(points)
    )
    return f'<path d="{lines}" stroke="#999"/>{"".join(nodes)}', points


def picture(explanation: Explanation) -> str:
    """An SVG of the molecule or graph, coloured by effect, with arcs for the strongest pairs."""
    unit = _largest(explanation.atoms)
    shares = {atom.nodes[0]: atom.effect / unit for atom in explanation.atoms}
    draw = _plain_graph if explanation.subject.molecule is None else _molecule
    drawing, points = draw(explanation, shares)
    for pair in explanation.pairs[:_ARCS]:
        start, end = points[pair.nodes]
        bend = (start + end) / 2 + 0.45 * (end - start)[::-1] * (1, -1)
        start, end = (point + 0.25 * (bend - point) for point in (start, end))
        path = "M{:.1f},{:.1f} Q{:.1f},{:.1f} {:.1f},{:.1f}".format(*start, *bend, *end)
        colour = "#8c2a0a" if pair.effect > 0 else "#14477a"
        width = 2.5 * min(1, abs(pair.effect) / unit)
        drawing += (
            f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:.2f}" '
            'stroke-dasharray="4 3"/>'
        )
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">{drawing}</svg>'


def _table(title: str, effects: Sequence[Effect], unit: float) -> str:
    rows = "".join(
        f'<tr><td>{escape(each.name)}</td><td style="background:'
        f'{_hex(0.7 * float(np.clip(each.effect / unit, -1, 1)))}">{each.effect:+.3g}</td></tr>'
        for each in effects[:_ROWS]
    )
    return f'<table><tr><th colspan="2">{title}</th></tr>{rows}</table>' if rows else ""


def _section(title: str, explanation: Explanation) -> str:
    subject, unit = explanation.subject, _largest(explanation.atoms)
    groups = [
        group._replace(name=f"{group.name} at {subject.name(group.nodes[0])}")
        for group in explanation.groups
    ]
    parts = "Nodes" if subject.molecule is None else "Atoms"
    lists = {"Groups": groups, parts: explanation.atoms, "Pairs": explanation.pairs}
    tables = "".join(_table(name, effects, unit) for name, effects in lists.items())
    said = "Predicted {}: <b>{:.4g}</b>. Effects are in its unit."
    if explanation.in_log_odds:
        said = "Probability of {}: <b>{:.3f}</b>. Effects are in log-odds."
    summary = said.format(escape(explanation.of), explanation.prediction)
    body = f"<p>{summary}</p><div>{picture(explanation)}{tables}</div>"
    return f"<section><h2>{escape(title)}</h2>{body}</section>\n"


def page(title: str, explanations: Iterable[tuple[str, Explanation]]) -> str:
    """The page, with a section for each titled explanation."""
    sections = "".join(_section(*each) for each in explanations)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>{_LEGEND}{sections}</body></html>\n"
    )
