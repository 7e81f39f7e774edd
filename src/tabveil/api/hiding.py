"""`tabveil.hide` and `tabveil.tradeoff`, and a saved mechanism's release of new rows."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from tabveil.api.one_table import check_one_table
from tabveil.columns.schema import load_schema
from tabveil.hiding import assess, curve, settings
from tabveil.hiding.applying import Releaser, check_output
from tabveil.hiding.findings import CAUTIONS
from tabveil.hiding.mechanism import Mechanism
from tabveil.hiding.order import check_order
from tabveil.hiding.prepare import prepare
from tabveil.hiding.settings import Cost, HideRequest, Names, Training, check_amount
from tabveil.hiding.stored import store
from tabveil.io.output import Outline, destination, output_for
from tabveil.io.read.database import chosen, paths_among
from tabveil.io.read.dialect import Dialect
from tabveil.report.tradeoff import TradeoffCurve, renderer_of
from tabveil.runtime.device import on_device
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import Progress, entry_point, quiet
from tabveil.runtime.files import PathLike, check_outputs, path_of
from tabveil.runtime.randomness import seeded


@entry_point
def hide(
    data: Any,
    *,
    sensitive: Names,
    distortion: float | None = None,
    keep: Names = (),
    drop: Names = (),
    schema: PathLike | Mapping[str, Any] | None = None,
    method: str = "auto",
    leakage: str = "mi",
    alpha: float | None = None,
    observe: str = "useful",
    keep_shares: bool | None = None,
    even: bool = False,
    costs: Mapping[str, Cost] | None = None,
    training: Training | None = None,
    retain_bits: float | None = None,
    table: str | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    device: str = "cpu",
    seed: int | None = None,
    progress: Progress = quiet,
    output: Any = None,
    replace: bool = False,
    shuffle: bool = False,
    save: PathLike | None = None,
) -> Mechanism:
    """Fit a mechanism that makes the `sensitive` columns hard to infer from the others.

    This is not differential privacy: read the result's `report` before you publish.

    `distortion` limits the mean, over rows and changeable columns, of 0/1 change for a category
    and of squared error in standard deviations for a number; `costs` replaces that for the columns
    that it names. `retain_bits` takes its place for discrete data, as a floor on the information
    that the changeable columns keep. Columns in `keep` are published unchanged.

    No change depends on that row's own secrets, unless `observe="full"`: that hides more for the
    same distortion, but someone who knows a true row then learns its secret from the change. Every
    column's own distribution stays as it was, unless `keep_shares=False` or with `retain_bits`.
    With `even`, each group of the sensitive columns has about the same distortion.

    The release is written to `output`, and the mechanism to `save`. Without `shuffle`, an order of
    rows that gives a secret away is refused if there is an `output`, and else gets a warning.

    `data` and `output` may be SQL databases. `table` or `query` then chooses the rows, and
    `replace` allows a table of the output to be replaced.
    """
    if (distortion is None) == (retain_bits is None):
        raise SettingError(
            "Give a distortion, such as distortion=0.05, or retain_bits, not both.", "distortion"
        )
    budget = None if distortion is None else check_amount("distortion", distortion)
    data = chosen(data, table, query, several=False)
    request = _request(locals())
    inputs, rng = paths_among(data, *request.schema.files), seeded(seed)
    if (output := destination(output, replace)) is not None:
        check_output(output, data, *inputs)
    check_outputs([path_of(output), save], inputs)
    with on_device(device):
        sample, problem = prepare(data, request, rng)
        if output is not None:
            output_for(output, several=False).check_contents({"": Outline(rows=sample.rows)})
        if not shuffle:
            check_order(problem.roles, problem.rows, refuse=output is not None)
        channel, report = assess.measured(problem, request.solver, budget, rng)
    fitted = store.FittedMechanism(problem.roles, channel, report, inputs)
    if save is not None:
        store.save(save, fitted)
    written = None if output is None else Releaser(fitted, shuffle, rng).write(sample, output)
    return Mechanism(fitted, written)


def apply_saved(saved: PathLike, data: Any, output: Any, **options: Any) -> Mechanism:
    """`tabveil.load(saved).write(data, output, **options)`, which refuses a saved synthesis."""
    mechanism = Mechanism(store.load(saved))
    mechanism.write(data, output, **options)
    return mechanism


@entry_point
def tradeoff(
    data: Any,
    *,
    sensitive: Names,
    distortion: float | Iterable[float] = (),
    keep: Names = (),
    drop: Names = (),
    schema: PathLike | Mapping[str, Any] | None = None,
    method: str = "auto",
    leakage: str = "mi",
    alpha: float | None = None,
    observe: str = "useful",
    keep_shares: bool | None = None,
    even: bool = False,
    costs: Mapping[str, Cost] | None = None,
    training: Training | None = None,
    table: str | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    device: str = "cpu",
    seed: int | None = None,
    progress: Progress = quiet,
    output: PathLike | None = None,
) -> TradeoffCurve:
    """What `hide` would leak at each of several budgets, with the optimum where that is known.

    `distortion` lists the budgets, or gives the largest. By default they run from 0 to one that
    hides all that can be hidden. The curve is written to `output`: .html, .png or .csv.
    """
    single = isinstance(distortion, numbers.Real | str) or not isinstance(distortion, Iterable)
    given: Any = [distortion] if single else distortion
    budgets = [check_amount("distortion", budget) for budget in given]
    data = chosen(data, table, query, several=False)
    request = _request(locals())
    inputs, rng = paths_among(data, *request.schema.files), seeded(seed)
    if output is not None:
        renderer_of(output)
    check_outputs([output], inputs)
    with on_device(device):
        _, problem = prepare(data, request, rng)
        points = curve.trace(problem, request.solver, budgets, rng)
    traced = TradeoffCurve(str(problem.measure), points, CAUTIONS, inputs)
    if output is not None:
        traced.save(output)
    return traced


def _request(arguments: Mapping[str, Any]) -> HideRequest:
    """From those of a function's arguments that are fields of a request."""
    given = {f.name: arguments.get(f.name) for f in dataclasses.fields(HideRequest)}
    names = {role: settings.names_of(given[role]) for role in ("sensitive", "keep", "drop")}
    parsed: dict[str, Any] = given | names | {"schema": load_schema(given["schema"])}
    remedy = "Give one table, with a schema of its [columns]. The others may still reveal a secret."
    check_one_table("hide", arguments["data"], parsed["schema"], remedy)
    return HideRequest(**parsed)
