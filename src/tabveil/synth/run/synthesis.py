"""One synthesis: check, open, charge, measure, save, fit, write."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tabveil.columns.schema import Schema, TableSpec
from tabveil.columns.tree import Tree, tree_of
from tabveil.io.read import header
from tabveil.io.read.cells import Layout
from tabveil.io.read.database import Database, chosen, is_database, open_database
from tabveil.io.read.keys import Catalogue, Keys
from tabveil.privacy.curator import Curator
from tabveil.privacy.noise import Noise
from tabveil.runtime.cluster import executor_for
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.device import on_device
from tabveil.runtime.errors import ModelTooLarge
from tabveil.runtime.events import Notice, muted, warn
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods, outputs
from tabveil.synth.linked.entries import check_time, entries_of
from tabveil.synth.linked.long import ROWS, long_tree, of_one_row
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.refit import fitted
from tabveil.synth.pipeline.learning import learn
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.receipt import Receipt, confidential
from tabveil.synth.release.forecast import forecast
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request
from tabveil.synth.run import structure
from tabveil.synth.run.opening import Opening, Vetting
from tabveil.synth.run.release import Release


def run(data: Any, request: Request, noise: Noise) -> Release:
    """The source of noise is an argument so that tests can record it."""
    receipt, rng = Receipt(), seeded(request.seed)
    with receipt.accounting(request.epsilon, request.ledger):
        with on_device(request.device):
            methods.generator(request.generator_name)  # If its import fails, nothing is spent.
            record, notices = measure(data, request, noise, receipt, rng)
            release = Release(record)
            receipt.keep("release", request.save, release.save)
            for notice in notices:  # Only now, as a program may turn a warning into an error.
                warn(notice.message, notice.code)
            try:
                release = Release(fitted(record, None, rng))
                receipt.keep("release", request.save, release.save)
            except ModelTooLarge as refusal:
                warn(
                    f"{refusal} The release has its measurements but no model: call its refit().",
                    "release",
                )
        write = partial(release.write, rows=request.rows, seed=request.seed)
        receipt.keep("rows", request.output, write)
        receipt.keep("card", request.card, release.card)
        receipt.rescue(release.save)
    return release


def measure(
    data: Any,
    request: Request,
    noise: Noise,
    receipt: Receipt | None = None,
    rng: np.random.Generator | None = None,
) -> tuple[TreeRecord, list[Notice]]:
    """All of a synthesis that touches the rows: a release with no last fit, and its warnings."""
    data = chosen(data, request.table, request.query, bool(request.schema.tables) or None)
    if is_database(data, bool(request.schema.tables)):
        data = open_database(data)
    tree = _tree_of(data.catalogue if isinstance(data, Database) else None, request)
    rng, given = rng or seeded(request.seed), request.prior
    if given is not None:
        from tabveil.synth.run.prior import Public, located

        given = located(given, data, tree, request.dialect)
    outputs.check_files(data, given, tree, request)
    with executor_for(request.cluster) as executor:
        opening, entries = Opening(data, tree, request, executor), None
        if isinstance(data, Database):
            layouts, suffixes = opening.layouts, opening.suffixes
            tree = structure.of_tree(opening.with_repeated_keys(), layouts)
            entries = entries_of(tree, layouts, suffixes, opening.public, request, rng)
            setups = {name: entry.setup for name, entry in entries.items() if entry.setup}
        else:
            request = structure.of_table(request, opening.layouts[ROWS])
            setups = {ROWS: _setup_of(opening.layouts[ROWS], request, rng)}
        vettings = {n: Vetting([*x.closed, *x.lookups], x.brief.marked) for n, x in setups.items()}
        thresholds = any(setup.brief.needs_thresholds for setup in setups.values())
        prior = None if given is None else Public.read(given, data, setups, request)
        receipt, written = receipt or Receipt(), (request.output, request.save, request.card)
        curator, guarantee = opening.charge(
            vettings, thresholds, noise, receipt, "synth", written, prior
        )
        layout = None if isinstance(data, Database) else opening.layouts[ROWS]
        ledger = None if request.ledger is None else Path(request.ledger).resolve()
        whole = partial(replace, public=opening.public, layout=layout, ledger=ledger)
        if isinstance(curator, Curator):
            setup = replace(setups[ROWS], prior=prior.tables[ROWS] if prior else None)
            record, messages = _of_table(curator, setup, guarantee, request, rng)
        else:
            from tabveil.synth.run import trees

            extents = trees.extents_of(curator, tree)
            if entries:
                constant = trees.constant_in_database(curator, entries, extents)
            else:
                entries, constant = trees.split(curator, setups[ROWS], extents[ROWS], request, rng)
            entries = prior.handed_to(entries) if prior else entries
            steps = trees.steps(curator, entries, extents, constant, guarantee, request, rng)
            for record, messages in steps:  # noqa: B007
                receipt.keep("release", request.save, Release(whole(record)).save)
        if guarantee.prior and guarantee.prior.caution:
            messages.append(guarantee.prior.caution)
        notices = [Notice("release", message) for message in messages]
        if not isinstance(curator, Curator):
            notices += [Notice("data", remark) for remark in confidential(curator)]
    return whole(record), notices


def check_headers(
    layouts: Mapping[str, Layout], catalogue: Catalogue | None, request: Request
) -> None:
    """The refusals of `measure` that the columns' names alone decide. A lone table has no name
    and no `catalogue`."""
    tree, rng = _tree_of(catalogue, request), seeded(0)
    if catalogue is None:
        _setup_of(layouts[""], request, rng)
        return
    for name in (*tree.public, *tree.written):
        tree.check_header(name, layouts[name].names)
    if tree.written == list(tree.tables):  # The layout of a dropped top table is made from rows.
        tree = tree.with_repeated_keys({name: layouts[name].names for name in tree.tables})
        entries_of(tree, layouts, dict.fromkeys(layouts, ".csv"), {}, request, rng)


def _setup_of(layout: Layout, request: Request, rng: np.random.Generator) -> Setup:
    plain = request if request.order is None else of_one_row(request)
    setup = Setup.of(layout, plain, rng)
    if request.order is not None:
        header.position("The table", request.order, layout.names)
        check_time(request.schema, request.order)
    if plain.schema.rules != request.schema.rules:  # To check the others before spending.
        from tabveil.synth.run.trees import long_entries

        long_entries(layout, request, (), rng)
    return setup


def _tree_of(catalogue: Catalogue | None, request: Request) -> Tree:
    """From the schema, the options and any declared keys. No row has a say in it."""
    schema, person = request.schema, request.person
    if catalogue is not None:
        return tree_of(schema, catalogue, request.said)
    if request.order is None:
        request.check_capped()
        return Tree({ROWS: TableSpec(schema, Keys((person,) if person else ()))}, {})
    return long_tree(request, Schema(), schema)


def _of_table(
    curator: Curator,
    setup: Setup,
    guarantee: Guarantee,
    request: Request,
    rng: np.random.Generator,
) -> tuple[TreeRecord, list[str]]:
    record, evidence, fitter, messages = learn(curator, setup, request, guarantee, rng)
    if swamped := forecast(evidence, record.guarantee, setup.brief.needs_thresholds):
        messages.append(swamped)
    own = TableModel(record, evidence, request.generator_name, fitter=fitter)
    if asked := {x: x for x in setup.analyses}:
        from tabveil.synth.linked import analyses

        with all_cores(), muted("Fitting"):
            guide = fitter.update() if fitter else methods.generator("mixture").fit(evidence, rng)
        so_far, left = TreeRecord.of_table(replace(own, guide=guide)), curator.accountant.rho_left
        messages += analyses.measure(curator, so_far, ROWS, asked, evidence.rows, left, rng)
        spent = replace(record.guarantee, charges=tuple(curator.accountant.charges))
        own = replace(own, record=replace(record, guarantee=spent, analyses=so_far.top.analyses))
    return TreeRecord.of_table(own), messages
