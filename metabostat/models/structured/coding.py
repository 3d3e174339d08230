"""How the cells of a design become the Y of a PLS model, and how a predicted Y becomes levels again.

Xu et al. 2016, Metabolites 6:38.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, indicators
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.core.factors import Factor, Factorial

CODINGS = ("structured", "cells", "separate", "joint")


@dataclass(frozen=True)
class ResponseMatrix:
    """The Y of one PLS model, with a row per cell.

    Attributes:
        blocks: The blocks of Y that it predicts.
        reduced: Y on an orthonormal basis of the space that it spans. PLS is the same there, with fewer columns.
        decoder: `[reduced y, 1] @ decoder` is each class's score: the higher, the nearer y is to its code.
        ends: Where the classes of each decoded block end.
        truth: Each cell's class in each decoded block.
        factors: The factors whose levels it predicts.
    """

    blocks: tuple[str, ...]
    reduced: Array
    decoder: Array
    ends: Array
    truth: Array
    factors: tuple[int, ...]


@dataclass(frozen=True)
class Coding:
    """A design's Y: `table` has a row per cell and (block, column) columns. Only "separate" has several responses."""

    name: str
    factorial: Factorial
    table: pd.DataFrame
    responses: tuple[ResponseMatrix, ...]

    def decode(self, response: ResponseMatrix, class_scores: Array) -> Array:
        """The level numbers of the response's factors, from the score of each class (log probabilities, if joint)."""
        cells = self.factorial.cells
        if self.name == "cells":
            return cells[class_scores.argmax(axis=1)]
        if self.name == "joint":
            odds = np.exp(class_scores - class_scores.max(axis=1, keepdims=True))
            return np.column_stack([(odds @ indicators(levels)).argmax(axis=1) for levels in cells.T])
        found, start = np.empty((len(class_scores), len(response.ends)), dtype=np.int64), 0
        for block, end in enumerate(response.ends):
            found[:, block] = class_scores[:, start:end].argmax(axis=1)
            start = end
        return found


def unit_interval(factor: Factor) -> Array:
    """An ordinal factor's positions, stretched to run from 0 to 1."""
    positions = np.array(factor.positions)
    return (positions - positions[0]) / np.ptp(positions)


def code_design(
    factorial: Factorial, name: str = "structured", block_weights: Mapping[str, float] | None = None
) -> Coding:
    """Code a design. Every factor's block runs from 0 to its weight, so that the worst error costs the same in each."""
    check_choice("coding", name, CODINGS)
    codes = {factor.name: _level_codes(factor, as_axis=name == "structured") for factor in factorial.factors}
    blocks = {block: codes[block].iloc[levels] for block, levels in zip(codes, factorial.cells.T, strict=True)}
    if name == "joint":
        blocks |= _interaction_blocks(factorial)
    weights = _weights(block_weights, list(blocks), name)
    blocks = {block: values * weights[block] for block, values in blocks.items()}
    if name == "cells":
        blocks = {"cell": pd.DataFrame(np.eye(len(factorial.cells)), columns=factorial.cell_names)}
    cells = pd.MultiIndex.from_frame(factorial.labels(factorial.cells))
    columns = [(block, column) for block, values in blocks.items() for column in values]
    Y = np.hstack([values.to_numpy() for values in blocks.values()])
    table = pd.DataFrame(Y, cells, pd.MultiIndex.from_tuples(columns, names=["block", "column"]))

    everything = tuple(range(len(factorial.factors)))
    if name in ("cells", "joint"):
        own_cell = np.arange(len(Y))[:, None]
        return Coding(name, factorial, table, (_response_matrix(tuple(blocks), [Y], own_cell, everything),))
    responses = []
    for factors in [everything] if name == "structured" else [(factor,) for factor in everything]:
        names = tuple(factorial.names[factor] for factor in factors)
        classes = [codes[block].to_numpy() * weights[block] for block in names]
        responses.append(_response_matrix(names, classes, factorial.cells[:, factors], factors))
    return Coding(name, factorial, table, tuple(responses))


def _level_codes(factor: Factor, as_axis: bool) -> pd.DataFrame:
    if as_axis and factor.positions is not None:
        return pd.DataFrame({factor.name: unit_interval(factor)})
    return pd.DataFrame(np.eye(len(factor.levels)), columns=list(factor.levels))


def _interaction_blocks(factorial: Factorial) -> dict[str, pd.DataFrame]:
    """For each pair of factors, the indicators of their combinations less all that main effects can explain."""
    additive = np.hstack([indicators(levels) for levels in factorial.cells.T])
    beyond = np.eye(len(additive)) - additive @ np.linalg.pinv(additive, rcond=1e-10)
    blocks = {}
    for name, (i, j) in factorial.pairs.items():
        levels = factorial.factors[i].levels, factorial.factors[j].levels
        columns = [f"{levels[0][a]} / {levels[1][b]}" for a, b in np.unique(factorial.cells[:, [i, j]], axis=0)]
        block = pd.DataFrame(beyond @ indicators(factorial.combined((i, j))), columns=columns)
        if (varies := block.abs().max() > 1e-9).any():
            blocks[name] = block.loc[:, varies]
    return blocks


def _weights(given: Mapping[str, float] | None, blocks: list[str], coding: str) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f'block_weights must be a dict such as {{"{blocks[0]}": 2}}; got {given!r}.')
    if given and coding in ("cells", "separate"):
        raise InputError(f'coding="{coding}" has one block per model, so block_weights cannot act. Leave them out.')
    for block, weight in (given or {}).items():
        if block not in blocks:
            raise InputError(f'block_weights names "{block}", but the blocks are {listed(blocks)}.')
        if not isinstance(weight, Real) or not 0 < float(weight) < np.inf:
            raise InputError(f'The weight of the block "{block}" must be a positive number; got {weight!r}.')
    return {block: float((given or {}).get(block, 1.0)) for block in blocks}


def _response_matrix(
    blocks: tuple[str, ...], classes: list[Array], truth: Array, factors: tuple[int, ...]
) -> ResponseMatrix:
    """`classes` holds, for each decoded block, the code of each of its classes in rows."""
    Y = np.hstack([codes[cells] for codes, cells in zip(classes, truth.T, strict=True)])
    centre = Y.mean(axis=0)
    _, sizes, basis = np.linalg.svd(Y - centre, full_matrices=False)
    basis = basis[sizes > 1e-10 * sizes[0]]
    restore = np.split(np.vstack([basis, centre]), np.cumsum([codes.shape[1] for codes in classes])[:-1], axis=1)
    class_scores = [part @ codes.T for part, codes in zip(restore, classes, strict=True)]
    for block, codes in zip(class_scores, classes, strict=True):
        block[-1] -= 0.5 * (codes**2).sum(axis=1)
    ends = np.cumsum([len(codes) for codes in classes])
    decoder = np.ascontiguousarray(np.hstack(class_scores))
    return ResponseMatrix(blocks, (Y - centre) @ basis.T, decoder, ends, np.ascontiguousarray(truth), factors)
