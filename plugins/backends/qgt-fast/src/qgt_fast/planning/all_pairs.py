"""All correlators of planned graphs: each distinct part once, by its method, then joined."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgt_core import Array
from qgt_fast import blocks
from qgt_fast.planning.components import Part, Plan
from qgt_fast.state_vector.graph_states import GraphStates


def zz_rates(states: GraphStates) -> Array:
    """The factor on each angle that moves the strength of ZZ into the times."""
    return np.resize([1, states.zz], states.angles.shape[1])


def _solve(parts: Sequence[Part], states: GraphStates) -> list[tuple[Array, Array]]:
    """Each part's correlators and spins. A part that repeats gets a copy."""
    keys = [part.key for part in parts]
    distinct = dict(zip(keys, parts, strict=True))
    by_state = {key: part.graph for key, part in distinct.items() if not part.cones}
    found = dict(zip(by_state, states.values([*by_state.values()]), strict=True))
    if by_cones := {key: part.cones for key, part in distinct.items() if part.cones}:
        from qgt_fast.light_cones import graph_states as cones

        solved = cones.values(
            [*by_cones.values()], states.angles * zz_rates(states), states.device.dtype
        )
        found.update(zip(by_cones, solved, strict=True))
    results = []
    for key in keys:
        values, spins = found[key]
        results.append((values if distinct.pop(key, None) else values.copy(), spins))
    return results


def _joined_spins(plan: Plan, solved: Sequence[tuple[Array, Array]]) -> Array:
    spins = np.empty((len(solved[0][1]), sum(part.graph.n for part in plan.parts), 3))
    for part, (_, own) in zip(plan.parts, solved, strict=True):
        spins[:, part.nodes] = own
    return spins


def _block(part: Part) -> tuple[Any, ...]:
    assert part.nodes is not None
    return slice(None), part.nodes[:, None], part.nodes


def values(plans: Sequence[Plan], states: GraphStates) -> list[Array]:
    """Each graph's (heads, n, n, 3, 3) correlators. Across parts they are products of spins."""
    solved = iter(_solve([part for plan in plans for part in plan.parts], states))
    results = []
    for plan in plans:
        own = [next(solved) for _ in plan.parts]
        joined = own[0][0]
        if len(own) > 1:
            joined = blocks.products(_joined_spins(plan, own).astype(states.device.dtype))
            for part, (block, _) in zip(plan.parts, own, strict=True):
                joined[_block(part)] = block
        results.append(joined)
    return results


def gradients(plans: Sequence[Plan], states: GraphStates, cotangents: Sequence[Array]) -> Array:
    """The (graphs, heads, 2p + 1) gradients of sum(cotangent * correlators)."""
    solved = iter(_solve([p for plan in plans if plan.parts[1:] for p in plan.parts], states))
    by_method: tuple[list[Any], list[Any]] = ([], [])
    for index, (plan, cotangent) in enumerate(zip(plans, cotangents, strict=True)):
        shares = [(cotangent, np.zeros((*cotangent.shape[:2], 3)))]
        if plan.parts[1:]:
            spins = _joined_spins(plan, [next(solved) for _ in plan.parts])
            across = blocks.symmetric(cotangent)
            for part in plan.parts:
                across[_block(part)] = 0
            on_spins = blocks.through_products(across, spins)
            shares = [(cotangent[_block(part)], on_spins[:, part.nodes]) for part in plan.parts]
        for part, share in zip(plan.parts, shares, strict=True):
            by_method[bool(part.cones)].append((index, part.cones or part.graph, share))
    slopes = np.zeros((len(plans), *states.angles.shape))
    if by_method[False]:
        owners, graphs, weights = zip(*by_method[False], strict=True)
        np.add.at(slopes, list(owners), states.gradients(graphs, weights))
    if by_method[True]:
        from qgt_fast.light_cones import graph_states as cones

        owners, own_cones, weights = zip(*by_method[True], strict=True)
        rates = zz_rates(states)
        found = cones.gradients(own_cones, states.angles * rates, weights)
        np.add.at(slopes, list(owners), found * rates)
    return slopes
