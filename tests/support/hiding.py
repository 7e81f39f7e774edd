"""Small tables whose secrets are known, and short ways to fit to them."""

import warnings

import numpy as np
import polars as pl

import tabveil
from tabveil.hiding import methods
from tabveil.hiding.attack import attack
from tabveil.hiding.prepare import prepare
from tabveil.hiding.release import release
from tabveil.hiding.settings import HideRequest, names_of

RULE = "job <> 'pilot' OR hours >= 30"
THESIS = {"observe": "full", "keep_shares": False}
DEFAULT = {"observe": "useful", "keep_shares": True}


def staff(rows=4000, seed=0):
    """`group` shows in `job`, in `hours`, in `pay` and in whether `leave` is missing."""
    rng = np.random.default_rng(seed)
    minor = rng.random(rows) < 0.35
    job = np.where(minor, *(rng.choice(3, rows, p=p) for p in ([0.7, 0.2, 0.1], [0.15, 0.45, 0.4])))
    hours = 5 * np.clip(np.rint(rng.normal(8 - minor, 1.2)), np.where(job == 2, 6, 2), 12)
    leave = np.where(
        rng.random(rows) < 0.6 - 0.4 * minor, "NA", rng.integers(0, 5, rows).astype(str)
    )
    return pl.DataFrame(
        {
            "job": np.array(["nurse", "clerk", "pilot"])[job],
            "group": np.where(minor, "b", "a"),
            "hours": hours.astype(int),
            "pay": np.round(rng.normal(30 - 3 * minor, 5), 2),
            "leave": leave,
            "site": rng.choice(["east", "west"], rows),
            "bonus": rng.random(rows) < 0.35 - 0.15 * minor,
        }
    )


def trips(rows=2500, seed=0):
    """`firm` shows in `fare`, in `zone`, in `card`, and in a `total` that is often off."""
    rng = np.random.default_rng(seed)
    second = rng.random(rows) < 0.3
    north, card = (rng.random(rows) < 0.7 - 0.3 * second for _ in range(2))
    fare, toll = rng.integers(10, 30, rows) + 4 * second, rng.choice([0, 2.5, 6], rows)
    tip, off = rng.integers(1, 6, rows) / 2 * card, second & (rng.random(rows) < 0.5)
    return pl.DataFrame(
        {
            "firm": np.where(second, "b", "a"),
            "zone": np.where(north, "north", "south"),
            "code": np.where(north, "N", "S"),
            "card": np.where(card, "yes", "no"),
            "fare": fare,
            "tip": pl.Series(np.where(card, tip, np.nan), nan_to_null=True),
            "toll": toll,
            "total": fare + tip + toll - 1.0 * off,
        }
    )


def coins(rows=2000, flip=0.1, seed=0):
    """`y` is `x`, flipped now and then."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=rows)
    return pl.DataFrame({"x": x, "y": x ^ (rng.random(rows) < flip)})


def bells(rows=4000, seed=0):
    pairs = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], rows)
    return pl.DataFrame({"x": pairs[:, 0], "y": 50 + 10 * pairs[:, 1]})


def hidden(table, **options):
    """`tabveil.hide` in the thesis's setting, unless `options` differ."""
    return hidden_by_default(table, **THESIS | options)


def hidden_by_default(table, **options):
    """`tabveil.hide`, seeded, without its warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tabveil.TabveilWarning)
        return tabveil.hide(table, seed=0, **options)


def problem_of(table, sensitive, keep=(), **options):
    request = HideRequest(sensitive=names_of(sensitive), keep=names_of(keep), **THESIS | options)
    return prepare(table, request, np.random.default_rng(0))[1]


def fitted(problem, method, *budgets):
    return methods.fit(problem, method, budgets, np.random.default_rng(1))


def drawn(problem, choice, seed=2):
    return release(choice.channel, problem.roles, problem.rows, np.random.default_rng(seed))


def score(problem, rows, secret=0, thorough=False):
    roles, rng = problem.roles, np.random.default_rng(3)
    return attack(problem, roles.secrets[secret], rows, rng, thorough, roles.released).score


def spent(problem, choice, draws=20):
    """The distortion on the fitted rows, averaged over draws."""
    releases = (drawn(problem, choice, seed) for seed in range(draws))
    return np.mean([problem.roles.distortion(problem.rows, rows) for rows in releases])
