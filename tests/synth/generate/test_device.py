"""The code that a GPU would run, on JAX's CPU backend, against the Numba kernels."""

import json
import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from tabveil import TabveilError
from tabveil.measurements.embedding import Embedding
from tabveil.measurements.evidence import Evidence, Marginal, SecondMoments, StructuralZeros
from tabveil.measurements.queries import Domain, View, merge_cells
from tabveil.runtime import device
from tabveil.runtime.device import is_accelerated, on_device
from tabveil.runtime.events import watch
from tabveil.synth.generate.mixture import fit as mixture
from tabveil.synth.generate.mixture import kernels, tiles
from tabveil.synth.generate.mixture.losses import EmptyCells
from tabveil.synth.generate.particles import accelerated, descent, transport
from tabveil.synth.generate.particles import fit as particles
from tabveil.synth.generate.particles.problem import Descent, ParticleSettings, Target, pack

DOMAIN, ROWS = Domain((4, 9, 5, 40, 2, 1), (4, 8, 0, 40, 0, 0)), 20_000
HALVES = (View(1, (0, 0, 0, 0, 1, 1, 1, 1, 2)), View(3, tuple(c // 8 for c in range(40))))
QUERIES = [*(DOMAIN.whole(*c) for c in [(3,), (0, 1), (3, 4), (0, 1, 3), (0, 2, 4)]), HALVES]
FORBIDDEN = StructuralZeros(DOMAIN.whole(2, 4), np.arange(10).reshape(5, 2) == 3)


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(device, "find_gpu", lambda: jax.devices("cpu")[0])


@pytest.fixture
def on_both(stand_in, monkeypatch):
    """Run with Numba, then with JAX while Numba's steps are out of reach."""

    def run(function):
        expected = function()
        with monkeypatch.context() as patch, on_device("gpu"):
            patch.delattr(kernels, "descend")
            patch.delattr(descent, "_steps")
            return expected, function()

    return run


def evidence():
    """Noisy marginals and moments of columns that share one cause."""
    rng, sizes = np.random.default_rng(0), np.array(DOMAIN.sizes)[:, None]
    codes = ((0.7 * rng.random(ROWS) + 0.3 * rng.random((6, ROWS))) * sizes).astype(int)
    marginals = []
    for sigma, query in enumerate(QUERIES, 3):
        counts = np.zeros([len(view.cells) for view in query])
        np.add.at(counts, tuple(codes[view.column] for view in query), 1)
        counts = merge_cells(counts, query)
        marginals.append(Marginal(query, rng.normal(counts, sigma), sigma))
    scores = ((-30, -10, 10, 30), (9, -9, -9, 9), tuple(range(-40, 40, 2)))
    embedding = Embedding(
        (0, 0, 3), scores, 9, 30, ((4096, 0, -900), (0, 4096, 0), (-900, 0, 4096))
    )
    vectors = embedding.vectors(codes) * embedding.factors(embedding.vectors(codes))
    moments = [SecondMoments(embedding, vectors @ vectors.T, 3e3)]
    return Evidence(DOMAIN, marginals, moments, [FORBIDDEN])


def gap(first, second, query):
    return np.abs(first.marginal(query) - second.marginal(query)).sum() / 2


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_the_mixtures_steps_agree(on_both, compiled_quickly, monkeypatch):
    """Adam's first average holds the gradients, so a wrong factor in any term would show."""
    monkeypatch.setattr(mixture, "_ROUND_STEPS", 0)
    monkeypatch.setattr(tiles, "_CHUNK", 3)

    def stepped():
        rng = np.random.default_rng(0)
        fitter = mixture.MixtureFitter(
            evidence(), rng, mixture.MixtureSettings(64, pull=0.8, smooth=0.1)
        )
        fitter._mass[[0, 3]] = rng.normal(0, 1, (2, 64))
        fitter._state[3] = rng.normal(0, 1, fitter._state[3].shape)
        model = fitter.fit(2, [EmptyCells(FORBIDDEN, 0.0 * FORBIDDEN.cells)])
        # The last column has one code, so only rounding moves its logit.
        return [*fitter._state[:, :-1], *fitter._mass, model.shares, model.weights]

    for expected, found in zip(*on_both(stepped), strict=True):
        assert relative_error(found, expected) < 5e-5


def test_the_mixtures_fits_agree(on_both, compiled_quickly):
    def fitted():
        reports, settings = [], mixture.MixtureSettings(32, pull=0.5, final_steps=120)
        fitter = mixture.MixtureFitter(evidence(), np.random.default_rng(0), settings)
        with watch(lambda stage: reports.append(stage.share)):
            return fitter.finish(), reports

    (expected, _), (found, reports) = on_both(fitted)
    for query in [*QUERIES, DOMAIN.whole(1, 2)]:
        assert gap(found, expected, query) < 0.005
    assert found.marginal(FORBIDDEN.query)[FORBIDDEN.cells].sum() < 0.01
    assert len(reports) > 1 and reports == sorted(reports) and reports[-1] == 1


def test_the_short_fits_between_rounds_compile_nothing(stand_in, monkeypatch):
    monkeypatch.delattr(mixture.MixtureFitter, "_on_device")

    def updated():
        settings = mixture.MixtureSettings(32, pull=0.5)
        return mixture.MixtureFitter(evidence(), np.random.default_rng(0), settings).update().shares

    with on_device("gpu"):
        found = updated()
    np.testing.assert_array_equal(found, updated())


def targets_on(cliques):
    rng, sizes, targets = np.random.default_rng(0), np.array(DOMAIN.sizes), []
    for weight, clique in enumerate(cliques, 1):
        shares = rng.gamma(0.3, size=sizes[list(clique)])
        targets.append(Target(clique, shares / shares.sum(), weight / 4))
    return targets


@pytest.mark.parametrize(
    ("cliques", "batch", "force"),
    [
        ([(3,), (0, 1), (1, 3), (0, 2, 3)], 4, lambda x: 0.1 * x),
        ([(0, 3), (1, 3), (2, 4)], 2, None),
    ],
)
def test_privpgds_steps_agree(stand_in, compiled_quickly, one_thread, cliques, batch, force):
    """The second case has more columns than a batch can move, and two steps in each epoch."""
    settings = ParticleSettings(particles=5000, batch=batch, epochs=1, rate=1e-3, final_rate=5e-4)
    run = Descent(DOMAIN.sizes, targets_on(cliques), settings)
    start = np.random.default_rng(1).random((6, 5000), np.float32)
    expected = descent.descend(run, np.random.default_rng(1), force) - start
    with on_device("gpu"):
        found = accelerated.descend(run, np.random.default_rng(1), force) - start
    assert relative_error(found, expected) < 2e-3
    assert not found[5].any() and found[:4].any(axis=1).all()


def test_privpgds_gradients_agree(compiled_quickly):
    rng, count, cliques = np.random.default_rng(0), 20_000, [(1,), (1, 3), (0, 1, 2)]
    packed, firsts = pack(DOMAIN.sizes, targets_on(cliques), count), np.array([9, 3, 200])
    points = rng.beta(2, 4, (6, count)).astype(np.float32)
    nodes, field = np.empty((6, count), np.uint8), np.zeros((3, count), np.float32)
    for column, size in enumerate(packed.mesh):
        transport.locate(points[column], size, nodes[column])
    shape = accelerated._Padding(axes=3, cells=360, slices=4, moving=count)
    pulls = jax.jit(accelerated._pulls, static_argnums=0)(
        shape, packed, points, packed.terms, firsts
    )
    for clique, term, first, found in zip(cliques, packed.terms, firsts, pulls, strict=True):
        counts = np.empty((1, transport.MESH**2), np.uint16)
        transport.count(nodes[term[0]], nodes[term[1]], counts[0])
        descent._pull(packed, term, first, 4, points, counts, field)
        on_mesh, words = np.zeros_like(field), field[0].view(np.int32)
        if len(clique) < 3:
            transport.gather(words, *nodes[term[:2]], np.float32(1), *on_mesh[:2])
        assert relative_error(np.array(found), field if len(clique) == 3 else on_mesh) < 2e-4


def test_privpgds_fits_agree(on_both, one_thread):
    """With one thread both make the same random choices, and differ only by amplified rounding.

    Over 20 seeds the largest of the four gaps had a mean of 0.009 and a deviation of 0.0027. The
    bound is four deviations above that mean. A final rate ten times too high gave 0.042 at least.
    """

    def fitted():
        reports, settings = [], ParticleSettings(particles=3000, epochs=29)
        with watch(reports.append):
            model = particles.fit(evidence(), np.random.default_rng(0), None, settings)
        return model, [x.share for x in reports if x.name == "Fitting"]

    (expected, _), (found, reports) = on_both(fitted)
    for query in [DOMAIN.whole(3), DOMAIN.whole(0, 1), DOMAIN.whole(0, 2, 4), HALVES]:
        assert gap(found, expected, query) < 0.02
    assert len(reports) > 2 and reports == sorted(reports) and reports[-1] == 1


def test_a_penalty_moves_its_statistic_as_far_on_both(on_both, compiled_quickly):
    given = replace(evidence(), marginals=evidence().marginals[:3])
    goal = (np.arange(40) + 0.5) / 40 @ given.shares(3) + 0.1

    def force(positions):
        return np.outer(np.eye(6)[3], np.full(2000, 20 * (positions[3].mean() - goal)))

    def mean():
        settings = ParticleSettings(particles=2000, epochs=7)
        model = particles.fit(given, np.random.default_rng(0), force=force, settings=settings)
        return (model.codes[3].mean() + 0.5) / 40

    expected, found = on_both(mean)
    assert found == pytest.approx(expected, abs=0.003)
    assert found == pytest.approx(goal, abs=0.02)


def test_the_choice_ends_with_its_block_and_the_innermost_holds(stand_in):
    def chosen():
        config = jax.config
        return is_accelerated(), config.jax_default_device, config.jax_default_matmul_precision

    outside = chosen()
    with pytest.raises(KeyError), on_device("gpu"):
        with on_device("cpu"):
            assert chosen()[:2] == (False, "cpu")
        assert chosen() == (True, jax.devices("cpu")[0], "highest")
        raise KeyError
    assert chosen() == outside == (False, None, None)


@pytest.mark.parametrize("name", ["cuda", "GPU", None])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(TabveilError, match="There is no device"), on_device(name):
        pass


def test_without_a_gpu_nothing_starts_and_the_remedy_is_named():
    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(TabveilError, match="leave out `--device gpu`"), on_device("gpu"):
        pytest.fail("the work began")


@pytest.mark.parametrize(
    ("installed", "message"), [(False, r'pip install ".\[cuda\]"'), (True, r"\(no driver\)")]
)
def test_a_failing_plugin_gives_its_cause_and_no_log(monkeypatch, caplog, installed, message):
    def devices(platform):
        logging.getLogger("jax._src.xla_bridge").error("Bad", exc_info=OSError("no driver.\nMore"))
        raise RuntimeError("Unknown backend")

    monkeypatch.setattr(jax, "devices", devices)
    monkeypatch.setattr(device, "_has_plugin", lambda: installed)
    with pytest.raises(TabveilError, match=message) as caught:
        device.find_gpu()
    assert caught.value.__context__ is None and not caplog.records


def test_training_is_one_call_on_the_chosen_device_and_the_cpu_imports_no_jax():
    command, tests = [sys.executable, "-m", "support.placement"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=tests, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"imported": False, "default": ["cpu", None], "calls": [[1]]}
