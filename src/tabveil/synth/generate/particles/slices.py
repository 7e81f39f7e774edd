"""A fixed bank of directions for each grid shape, and the grid's order along each of them."""

import functools
from typing import NamedTuple

import numpy as np

from tabveil.runtime.arrays import Array

DIRECTIONS = 256  # A judgement: 0.7° apart in the plane.


class Bank(NamedTuple):
    """Code c of k sits at (c + 0.5) / k. Heights are measured from the middle of the cube."""

    directions: Array
    """(directions, 3) unit vectors, zero beyond the grid's own axes."""
    order: Array
    """(directions, cells): the cells from lowest to highest."""
    heights: Array
    """(directions, cells): their heights, ascending."""


def centres(shape: tuple[int, ...]) -> Array:
    """(axes, cells): where each cell of the grid sits in the unit cube."""
    return (np.indices(shape).reshape(len(shape), -1) + 0.5) / np.array(shape)[:, None]


def directions(axes: int) -> Array:
    """(directions, axes), spread evenly over a half circle or a half sphere.

    Any run of equal steps through them is spread evenly too.
    """
    steps = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
    if axes == 1:
        return np.ones((1, 1))
    if axes == 2:
        return np.stack([np.cos(np.pi * steps), np.sin(np.pi * steps)], axis=1)
    turns, ring = np.pi * (3 - np.sqrt(5)) * np.arange(DIRECTIONS), np.sqrt(1 - steps**2)
    return np.stack([ring * np.cos(turns), ring * np.sin(turns), steps], axis=1)


@functools.lru_cache(maxsize=8)
def bank(shape: tuple[int, ...]) -> Bank:
    lines = directions(len(shape))
    heights = (lines @ (centres(shape) - 0.5)).astype(np.float32)
    order = np.argsort(heights, axis=1)
    padded = np.pad(lines, ((0, 0), (0, 3 - len(shape)))).astype(np.float32)
    return Bank(padded, order.astype(np.uint16), np.sort(heights, axis=1))
