"""All that is asked about one table: learn the columns -> measure -> refine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Curator
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import muted
from tabveil.synth import methods
from tabveil.synth.analyses import declaring
from tabveil.synth.budget import TablePlan
from tabveil.synth.discover.logic import add_rules, empty_blocks
from tabveil.synth.discover.recode import recode, work_out_products
from tabveil.synth.discover.refine import refine, shaped_columns
from tabveil.synth.discover.survey import Discovery, survey
from tabveil.synth.generate.model import Fitter
from tabveil.synth.pipeline.setup import Setup, check_rules
from tabveil.synth.receipt import confidential
from tabveil.synth.release.constraints import rules_of
from tabveil.synth.release.raking import counted_shares, raked
from tabveil.synth.release.record import Guarantee, PersonCounts, Record, are_learnt, domain_of
from tabveil.synth.release.zeros import near_zeros, structural_zeros
from tabveil.synth.request import Request
from tabveil.synth.select import closer, moments
from tabveil.synth.select.task import Task

if TYPE_CHECKING:
    from tabveil.synth.prior.borrowing import Borrower


class Measured(NamedTuple):
    record: Record
    evidence: Evidence
    fitter: Fitter | None
    warnings: list[str]
    """They wait until the release is saved, as a program may turn a warning into an error."""


def learn(
    curator: Curator,
    setup: Setup,
    request: Request,
    guarantee: Guarantee,
    rng: np.random.Generator,
    order: str | None = None,
) -> Measured:
    """It leaves only the analyses' budget. The column `order` is always modelled as itself."""
    brief, accountant, analyses = setup.brief, curator.accountant, setup.analyses
    plan = TablePlan(
        accountant.budget.rho,
        guarantee.max_rows,
        len(brief.storage),
        len(brief.open),
        len(brief.marked),
        logic=bool(brief.open) if request.logic is None else request.logic,
        parameters=None if analyses else 0,
    )
    borrower = None
    if setup.prior:
        from tabveil.synth.prior.borrowing import Borrower  # It brings SciPy.

        borrower = Borrower(setup.prior, brief, curator, rng)
    found = survey(curator, brief, plan, *([borrower.borrow] if borrower else []))
    as_itself = order and (found.columns[order], found.notes[order])
    recode(curator, found, brief, setup.rules, rng)
    if order and as_itself and (found.columns[order].anchor or found.columns[order].formula):
        found.columns[order], found.notes[order] = as_itself
    found.products = [x for x in found.products if x.result.name != order]
    if (plan.logic or analyses or guarantee.max_rows > 1) and not brief.open:
        found.count_rows(curator)
    found.plan = _replanned(found, analyses, request.method, accountant.rho_left)
    curator.encode(tuple(found.columns.values()), [column.name for column in setup.closed])
    person_counts = _person_counts(curator, found)
    with muted("Fitting"):
        evidence, fitter = _marginals(curator, found, setup, borrower, request.method, rng)
    notes = {
        name: "the person's id: not released" if name == request.person else "dropped"
        for name in setup.layout.names
    } | found.notes
    schema = request.schema
    record = Record(
        request.method,
        replace(guarantee, charges=tuple(accountant.charges), plan=found.plan.stages),
        setup.layout,
        tuple(found.columns.values()),
        tuple(rule.text for rule in setup.rules),
        notes,
        tuple(found.logic),
        person_counts=person_counts,
        capped_rows=(found.rows, curator.sigma(found.plan.count)) if person_counts else None,
        imprint=schema.imprint,
        descriptions={name: x.description for name, x in schema.columns.items() if x.description},
        tendencies=tuple(found.tendencies),
        hollows=tuple(found.hollows),
    )
    return Measured(record, evidence, fitter, [*found.warnings, *confidential(curator)])


def _replanned(
    found: Discovery, analyses: Sequence[Analysis], method: str, left: float
) -> TablePlan:
    """With the sizes that the survey found."""
    columns = tuple(found.columns.values())
    return replace(
        found.plan,
        parameters=sum(declaring.parameters_of(x, columns) for x in analyses),
        left=left,
        shaped=len(shaped_columns(found)),
        spared=max(sum(c.spare is not None for c in columns), bool(found.sketches)),
        rare_outcome=_looks_closer(columns, method) and closer.has_rare_outcome(columns),
    )


def _looks_closer(columns: tuple[Column, ...], method: str) -> bool:
    return are_learnt(columns) and methods.method_named(method).selector == "adaptive"


def _person_counts(curator: Curator, found: Discovery) -> tuple[PersonCounts, ...]:
    """The other counts weigh people by their rows up to a cap, which no analyst would ask for."""
    domain = domain_of(tuple(found.columns.values()))
    queries = [domain.whole(j) for j in domain.varied]
    noisy = curator.person_counts(queries, found.plan.people)
    return tuple(PersonCounts(x.query[0].column, tuple(x.counts.tolist()), x.sigma) for x in noisy)


def _marginals(
    curator: Curator,
    found: Discovery,
    setup: Setup,
    borrower: "Borrower | None",
    method_name: str,
    rng: np.random.Generator,
) -> tuple[Evidence, Fitter | None]:
    """And what they show of the columns and their logic, which goes into `found`."""
    method = methods.method_named(method_name)
    guide, selector = methods.generator(method.generator), methods.selector(method.selector)
    columns, texts = tuple(found.columns.values()), [rule.text for rule in setup.rules]
    rules = rules_of([*texts, *found.logic], columns)
    check_rules(rules, columns, rng)
    domain = domain_of(columns)
    zeros = structural_zeros(rules, columns, domain, rng)

    def available(step: str) -> float:
        return found.plan.available(step, curator.accountant)

    # Between fits too: BLAS threads that wait for more work would spin beside the kernels' own.
    with all_cores():
        rho_left, learnt = partial(available, "marginals"), are_learnt(columns)
        task = Task(domain, rng, guide, rho_left, setup.workload, zeros, learnt)
        if borrower:
            is_joint = method.selector == "adaptive" and len(domain.varied) > 1
            selector = borrower.selector(task, found, None if is_joint else selector)
        evidence, fitter = selector(curator, task)
        if fitter and method.selector == "adaptive":
            found.plan = replace(found.plan, moments=rho_left())
        if borrower:
            borrower.spare(found, evidence)
        if fitter and _looks_closer(columns, method_name) and not found.plan.trusted:
            closer.measure(curator, evidence, fitter.update(), available("close pairs"))
        blocks = empty_blocks(curator, found, evidence, fitter, rng)
        refine(curator, found, evidence)
        if borrower:
            borrower.settle(found, evidence)
    add_rules(blocks, found, evidence.rows)
    work_out_products(found)
    columns = tuple(found.columns.values())
    if found.logic or found.sketches:
        rules = rules_of([*texts, *found.logic], columns)
        evidence.structural_zeros[:] = structural_zeros(rules, columns, domain, rng)
    evidence.near_zeros = near_zeros(found.tendencies, columns, domain, rng)
    evidence.counted = counted_shares(columns, evidence)
    if fitter and found.plan.moments:
        with all_cores():
            model, rho = raked(fitter.update(), columns, domain), available("second moments")
            evidence.moments = moments.measure(
                curator, columns, evidence, model, setup.workload, rho, rng
            )
    return evidence, fitter
