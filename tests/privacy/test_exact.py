import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabveil.measurements.embedding import MOST_SCORE, MOST_WHITENING, UNIT, Embedding
from tabveil.measurements.queries import Domain, View
from tabveil.privacy.exact import marginals, moments, moments_sensitivity

SCORES = st.integers(-MOST_SCORE, MOST_SCORE)


@st.composite
def embeddings(draw):
    """Of four columns with one code each."""
    columns = sorted(draw(st.lists(st.integers(0, 3), min_size=1, max_size=6)))
    entries = st.integers(-MOST_WHITENING * UNIT, MOST_WHITENING * UNIT) | st.just(0)
    return Embedding(
        tuple(columns),
        tuple((draw(SCORES),) for _ in columns),
        draw(SCORES),
        draw(st.integers(1, MOST_SCORE)),
        tuple(tuple(draw(entries) for _ in columns) for _ in columns),
    )


@given(st.lists(embeddings(), min_size=1, max_size=2))
def test_no_row_moves_the_moments_by_more_than_their_sensitivity(blocks):
    moved = moments(blocks, np.zeros((4, 1), np.uint8))
    assert moved.dtype == np.int64
    assert sum(int(x) ** 2 for x in moved) <= moments_sensitivity(blocks) ** 2
    assert moments(blocks, np.zeros((4, 37), np.uint8)).tolist() == (37 * moved).tolist()


def test_the_sensitivity_of_the_moments_is_nearly_reached():
    blocks = [Embedding((0, 0, 1), ((3000,), (900,), (-4000,)), 400, x) for x in (1000, 1500)]
    moved = moments(blocks, np.zeros((2, 1), np.uint8))
    assert np.linalg.norm(moved) > 0.99 * moments_sensitivity(blocks)


@pytest.mark.parametrize(
    "embedding",
    [
        Embedding((0, 1, 0), ((1,),) * 3, 1, 9),
        Embedding((0,), ((MOST_SCORE + 1,),), 1, 9),
        Embedding((0,), ((1,),), 1, 9, ((MOST_WHITENING * UNIT + 1,),)),
        Embedding((0,), ((1,),), 1, 0),
    ],
)
def test_an_embedding_that_cannot_be_summed_exactly_has_no_sensitivity(embedding):
    with pytest.raises(ValueError, match="exactly"):
        moments_sensitivity([embedding])


def test_counts_on_merged_views_agree_with_numpy():
    codes = np.random.default_rng(0).integers(0, [[5], [7], [3]], (3, 999)).astype(np.uint8)
    first, _, third = Domain((5, 7, 3), (5, 7, 3)).whole(0, 1, 2)
    expected = np.zeros((5, 4, 3), int)
    np.add.at(expected, (codes[0], codes[1] // 2, codes[2]), 1)
    counts = marginals([(first, View(1, (0, 0, 1, 1, 2, 2, 3)), third), (first, third)], codes)
    assert counts.tolist() == [*expected.ravel(), *expected.sum(axis=1).ravel()]
