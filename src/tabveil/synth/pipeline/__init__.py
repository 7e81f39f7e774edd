"""One synthesis: read -> curator -> learn the columns -> measure -> analyses -> fit."""

from typing import Any

from tabveil.io.read.header import Expected
from tabveil.io.read.source import open_source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.ledger import Protected
from tabveil.privacy.noise import Noise
from tabveil.runtime.cluster import executor_for
from tabveil.runtime.device import on_device
from tabveil.runtime.environment import check_libraries
from tabveil.runtime.errors import ModelTooLarge
from tabveil.runtime.events import warn
from tabveil.runtime.executor import Executor
from tabveil.runtime.progress import Progress, quiet
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods, room, spending, unit
from tabveil.synth.pipeline.learning import Measured, learn
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.release.forecast import forecast
from tabveil.synth.release.release import Release
from tabveil.synth.request import Request
from tabveil.synth.verification import confidential


def run(data: Any, request: Request, noise: Noise, progress: Progress = quiet) -> Release:
    """The source of noise is an argument so that tests can record it."""
    check_libraries()
    own = methods.method_named(request.method).generator
    name = methods.generator_named(request.generator or own)
    with on_device(request.device):
        generator = methods.generator(name)
        record, evidence, fitter, rng, messages = measure(data, request, noise, progress)
        ledger = spending.ledger_of(request)
        release = Release(record, evidence, name, ledger=ledger)
        request.receipt.keep("release", request.save, release.save)
        for message in messages:
            warn(message, "release")
        try:
            guided = fitter if name == own else None
            model = guided.finish(progress) if guided else generator.fit(evidence, rng, progress)
        except ModelTooLarge as refusal:
            warn(
                f"{refusal} The release has its measurements but no model: call its refit().",
                "release",
            )
            return release
    release = Release(record, evidence, name, model, ledger)
    request.receipt.keep("release", request.save, release.save)
    return release


def measure(data: Any, request: Request, noise: Noise, progress: Progress = quiet) -> Measured:
    """All of a synthesis that touches the rows."""
    with executor_for(request.cluster) as executor:
        return _measure(data, request, noise, executor, progress)


def _measure(
    data: Any, request: Request, noise: Noise, executor: Executor, progress: Progress
) -> Measured:
    request.check_capped()
    schema, rng = request.schema, seeded(request.seed)
    progress("Reading", 0)
    expected = Expected(schema.columns, request.person, schema.categories)
    source = open_source(data, request.dialect, expected, executor, progress)
    setup = Setup.of(source.public_layout, request, rng)
    unit.check_table(source, request)
    room.check_table(source, request)
    thresholds = setup.brief.needs_thresholds
    budget = Budget.of(request.epsilon, request.delta, thresholds=thresholds)
    curator = Curator(source, Accountant(budget), noise, request.privacy_unit)
    del source  # From here on, only the curator has the rows.
    curator.vet(setup.closed, setup.brief.marked)
    progress("Reading", 1)
    cautions = confidential(curator)
    guarantee = spending.begin(request, budget, Protected(None, request.person), noise, cautions)
    measured = learn(curator, setup, request, guarantee, rng, progress)
    if swamped := forecast(measured.evidence, measured.record.guarantee, thresholds):
        measured.warnings.append(swamped)
    return measured
