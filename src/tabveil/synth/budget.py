"""The plan of the budget: each step's share of rho, from public sizes and noisy counts alone.

A plan keeps a reserve for each late step. A step may spend what the reserves of the later ones
leave (`available`), so whatever it does not need goes on to the next. The accountant in `privacy/`
charges every answer, and refuses an overdraft whatever the plan says.

Most shares buy a stated noise, as a share of the rows, between a least and a most share of rho.
The numbers were chosen on benchmarks/studies.py and benchmarks/linked.py.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.evidence import by_snr
from tabveil.privacy.accountant import Accountant, Charge

Step = TypeVar("Step")

STAGES = {
    "overlap": "Testing that the prior is not the private data",
    "columns": "Learning the columns",
    "logic": "Finding and testing logic",
    "people": "Counting each column by person",
    "marginals": "Counting columns and their combinations",
    "shapes": "Refining bins and rare values",
    "links": "Counting rows against their parents",
    "analyses": "Measuring the declared analyses",
}
_PURPOSES = {
    "overlap": ("shared rows",),
    "columns": ("row count", "types", "blanks", "frequent values", "ranges", "long lists"),
    "logic": ("logic",),
    "people": ("people's shares",),
    "marginals": (
        *("single columns", "selected marginals", "second moments", "all pairs"),
        *("close pairs", "rare outcomes", "recounts"),
    ),
    "shapes": ("shapes", "rare values"),
    "links": ("numbers of rows", "constant columns", "steps in time", "links"),
    "analyses": ("analyses", "survival curves"),
}
POWER = 2 / 3
"""An error of cells / √rho, summed over marginals, is least when rho grows as cells^(2/3)."""
MOST_COUNT_CODES = 14
"""For a parent's number of rows."""


class Most:
    """The most of rho for a step that runs only where the noisy answers so far call for it."""

    CROWDING, DECIMAL_MARK, SURVEY = 0.02, 0.04, 0.3
    LISTS, RARER_LABELS, LAST_LOOKS, ARITHMETIC = 0.08, 0.04, 0.12, 0.06
    CLOSE_PAIR, RARE_OUTCOME, ANALYSES = 0.02, 0.12, 0.3
    UNFORESEEN = 0.015  # For the cells that a prior lacks.
    RARER_KINDS = 0.11  # In place of RARER_LABELS, where a person has several rows.
    USED_KEYS, COPIES = 0.25, 0.2  # Of lookups.
    CONSTANT, CONSTANT_IF_LONG = 0.01, 0.05  # A long table's are then counted once a person.


class Look:
    """Parts of `TablePlan.column`."""

    TYPES, SMALL_NUMBERS, VALUES, RANGES, LONG_LIST = 0.2, 0.06, 0.3, 0.45, 1.5
    RARER_VALUES, PRIOR = 0.25, 0.07
    HEAPS = 0.5  # For each column that a prior gives, pooled for those that are lists of codes.
    VARIETY = 0.25  # The most of that pool, for telling which are.
    FORM, FOREIGN, RECOUNT = 0.15, 0.3, 2  # Parts of PRIOR.


class Marginals(NamedTuple):
    """Parts of the default method's allowance. The marginals that it chooses get the rest."""

    one_way: float
    selection: float
    moments: float
    workload: float = 0.3
    """Of what the single columns leave."""
    least_chosen: float = 0.25
    """Of what they and the workload leave."""

    @classmethod
    def of(cls, snr: float, learnt: bool, has_target: bool) -> "Marginals":
        """The many small errors of `learnt` columns hide the large ones from a noisy choice.

        So the choice gets more, as do the second moments. Their single columns get less, as
        refining counts them again. A target's regressions need the second moments too.
        """
        return cls(
            by_snr(snr, {30: 0.6, 100: 0.4, 400: 0.2, 3000: 0.08, 20_000: 0.05})
            * (0.6 if learnt else 1),
            by_snr(snr, {100: 0.08, 400: 0.04, 3000: 0.025}) * (1.5 if learnt else 1),
            0.5 if learnt or has_target else 0.1,
        )


class WithPrior:
    """The same parts with a prior. What its rounds do not need counts the columns again."""

    ONE_WAY, ROUNDS, WORKLOAD = 0.24, 0.4, 0.15
    CHOICES = 0.25  # Of each round.
    MOMENTS = (0.9, 0.2)  # Of what is left, if the prior is worth nothing and if it is exact.
    ABSENT = 0.3  # The most of that, for the values that seem to be only the prior's.
    RARE_VALUES = 0.6  # The least that refining keeps, if a column has values that are new.


class Refining:
    """Parts of the allowance for refining the columns. Their means get the rest."""

    UNSEEN, TAILS = 0.17, (0.25, 0.35)


class Link:
    """Parts of a table's allowance for its sizes or its links, each of what is left by then."""

    COUNTS, STEPS, ENDS, CHOICES = 0.2, 0.1, 0.3, 0.08
    MOVES, AGES = 0.02, 0.06
    MARK = 0.03  # For each ancestor's column that the times may hang on.
    SHARED = 2.5  # A factor on the links of such a table, which sees the others too.
    TIMELINE = 0.4  # What a table that has other columns gives to a timeline that it shares.
    SCREEN = 0.05  # For all bases that its columns may follow from, such as the row before.
    CHANGE, CHANGES = 0.25, 0.45  # For one that holds, and for all of those.
    EACH_END = 0.06  # Of that for the ends. The span between them gets twice as much.


class Estimation:
    """Parts of one analysis's allowance, each of what is left by then."""

    CURVES, MOMENTS, NEWTON_STEP, GROUPS, COUNT = 0.2, 0.045, 0.12, 0.08, 0.02


OVERLAP = (0.01, 0.04, 0.16)
"""For a count of the rows that a prior shares, and for more while noise hides whether all are."""
COUNTS = (0.002, 0.025)
"""For a rough count of rows or people, and for a second one if the first was mostly noise."""


def available(reserves: Mapping[Step, float], step: Step, accountant: Accountant) -> float:
    """The rho that `step` may spend now. `reserves` has the steps in the order that they run."""
    later = list(reserves.values())[list(reserves).index(step) + 1 :]
    return max(accountant.rho_left - sum(later), 0)


def by_stage(charges: Sequence[Charge]) -> dict[str, list[Charge]]:
    """The choice of a marginal or of its radius counts with the answer that follows it."""
    stages = {purpose: stage for stage, own in _PURPOSES.items() for purpose in own}
    found, stage = {x: list[Charge]() for x in STAGES}, "marginals"
    for charge in reversed(charges):
        stage = stages.get(charge.purpose, stage)
        found[stage].insert(0, charge)
    return found


def noise_ratio(parameters: int, rows: float, rho: float, max_rows: int = 1) -> float:
    """An estimate's noise, in the standard errors of a fit on the real rows.

    3.6 is the usual clipping radius over the root of the number of terms, where tails are light.
    """
    return 3.6 * max_rows * math.sqrt(parameters / (2 * rho * max(rows, 1)))


@dataclass(frozen=True)
class TablePlan:
    """For one table's `rho`. It is made again when the rows, and then the columns, are known."""

    rho: float
    max_rows: int = 1
    columns: int = 1
    learnt: int = 0
    """The columns that the schema does not settle."""
    marked: int = 0
    """Those whose decimal mark is to be learnt."""
    logic: bool = False
    parameters: int | None = 0
    """Of all analyses. None until the columns are known."""
    rows: float = math.inf
    subsampling: int = 1
    """Questions about several columns count one row in so many."""
    crowded_subsampling: int = 1
    """So do those about a column with very many values."""
    left: float = 0.0
    """The rho that is unspent once the columns are known. The next three come with it."""
    shaped: int = 0
    """The learnt columns in which a code stands for several numbers."""
    spared: int = 0
    """Those with a spare code."""
    rare_outcome: bool = False
    moments: float = 0.0
    """The rho that the selector left for the second moments."""
    refined: float = 1.0
    """The part of the columns whose shapes a public prior does not settle."""
    trusted: bool = False
    """Whether a public prior proved good. Its model is sharp, and its blocks need less proof."""

    @property
    def count(self) -> float:
        """For the rows, and again for undeclared blanks. It raises all other noise by 0.25%."""
        return 0.005 * self._early

    @property
    def decimal_mark(self) -> float:
        """Enough to see a column that one row in ten fills, at four deviations."""
        wanted = self.marked * self._for_noise(1 / 40, self.crowded_subsampling)
        return min(max(wanted, self.count), Most.DECIMAL_MARK * self._early) if self.marked else 0

    @property
    def survey(self) -> float:
        """What the shares of the survey are shares of."""
        return self._early - self.count - self.decimal_mark

    @property
    def column(self) -> float:
        """The survey's allowance for one column."""
        return self.survey * min(max(self._wanted, 0.04), Most.SURVEY) / self.columns

    @property
    def shortfall(self) -> float:
        """In a small table, the looks without which a column comes out empty get so much more."""
        return min(max(self._wanted / Most.SURVEY, 1), 3)

    @property
    def looks(self) -> float:
        """What the survey is expected to spend: about 1.2 allowances on each column."""
        return (
            self.count + self.decimal_mark + 1.2 * self.column * self.learnt if self.learnt else 0
        )

    @property
    def after_survey(self) -> float:
        """About the least that it leaves. A column seldom takes more than 1.6 allowances."""
        return self.survey - 1.6 * self.column * self.learnt

    def threshold_delta(self, delta: float) -> float:
        """For one thresholded question. A column has at most six: on spelling, values and boxes."""
        return delta / (6 * self.learnt + 1)

    def recoding(self, left: float) -> float:
        """The most, if the survey `left` so much. Only a small table of many dates reaches it."""
        return 0.25 * (left - self.analyses)

    def exceptions(self, rho: float) -> float:
        """For one count of the rows that break a relation, out of `rho`.

        A hundred rows matter in a table of any size, so a large one keeps the least share. Noise
        of under two rows is not paid for.
        """
        enough = self._for_noise(max(1 / 900, 2 / self.rows), self.subsampling)
        return min(max(enough, 0.015 * rho / self.subsampling), 0.028 * rho)

    @property
    def people(self) -> float:
        """Where people have several rows. It raises the other noise by 2.6%."""
        return 0.05 * (self.left - self.analyses) if self.max_rows > 1 else 0

    @property
    def blocks(self) -> float:
        """For one count of the empty blocks. 0 if a large group could pass for none."""
        count, least = self.exceptions(self._late), self._for_noise(1 / 180, self.subsampling)
        if not self.logic or count < least:
            return 0
        return max(count / 2, least) if self.trusted else count

    @property
    def hollows(self) -> float:
        """For the thin parts of close pairs."""
        return 0 if self.trusted else 1.3 * self.blocks

    @property
    def edges(self) -> float:
        """The most for sharpening those blocks' edges."""
        return (
            min(self._for_noise(1 / 1800, self.subsampling), 0.07 * self._late)
            if self.blocks
            else 0
        )

    @property
    def analyses(self) -> float:
        """Enough for noise of 0.12 standard errors, which heavy tails may triple."""
        if not self.parameters:
            return self.rho - self._early
        wanted = (noise_ratio(self.parameters, self.rows, 1, self.max_rows) / 0.12) ** 2
        return min(max(wanted, 0.15 * self.rho), Most.ANALYSES * self.rho)

    @property
    def reserves(self) -> dict[str, float]:
        """Close pairs and logic may use 30% of the shapes' share, so that part stands earlier."""
        rho, shapes = self._late, self._shapes
        closer = max(0.3 * shapes, Most.RARE_OUTCOME * rho if self.rare_outcome else 0)
        return {
            "marginals": 0,
            "close pairs": 0 if self.trusted else closer,
            "logic": 3 * self.blocks + self.hollows + self.edges / 4,
            "shapes": shapes if self.trusted else 0.7 * shapes,
            "second moments": self.moments,
            "analyses": self.analyses,
        }

    def available(self, step: str, accountant: Accountant) -> float:
        return available(self.reserves, step, accountant)

    def surplus(self, accountant: Accountant) -> float:
        """What refining will not need. Under 3% is not worth another pass over the marginals."""
        surplus = self.available("logic", accountant) - 0.3 * self._shapes
        return surplus if surplus > 0.03 * self.rho else 0

    @property
    def stages(self) -> dict[str, float]:
        """The rho that each of `STAGES` is expected to spend."""
        found = {
            "columns": self.looks,
            "logic": self.reserves["logic"],
            "people": self.people,
            "shapes": self._shapes,
            "analyses": self.analyses,
        }
        return found | {"marginals": self.rho - sum(found.values())}

    @property
    def _early(self) -> float:
        return self.rho if self.parameters == 0 else self.rho * (1 - Most.ANALYSES)

    @property
    def _late(self) -> float:
        """A survey usually leaves 78% or more. If it leaves less, the late steps shrink too."""
        return min(self.rho - self.analyses, (self.left - self.analyses - self.people) / 0.78)

    @property
    def _wanted(self) -> float:
        """The survey's share at which a value in one row of sixty passes a threshold of 6 sigma."""
        one = self._for_noise(1 / 350, self.crowded_subsampling) / Look.VALUES
        return one * self.columns / self.survey

    @property
    def _for_tails(self) -> float:
        """It places the share beyond a column's 1% quantile to about a tenth."""
        return self._for_noise(1 / 1500)

    @property
    def _shapes(self) -> float:
        """For rare codes, and the more for each of the first few columns that have tails."""
        # A small table's tails are out of reach anyway, so it spends less on them.
        most = float(np.interp(self._for_tails / self._late, (0.3, 1), (0.22, 0.16)))
        share = 0.06 + most * min(self.shaped / 4, 1) ** 0.7
        enough = self._for_tails * (16 * self.shaped + 8 * self.spared)
        return min(share * self._late, enough) * self.refined

    def _for_noise(self, share: float, subsampling: int = 1) -> float:
        """The rho at which the noise on a count is that share of the rows."""
        return (self.max_rows * subsampling / (share * self.rows)) ** 2 / 2


@dataclass(frozen=True)
class Extent:
    """A linked table's size, as the noisy numbers of each person's rows show it."""

    max_rows: int
    rows: float
    """Those that are measured."""
    most: int
    """Hardly anyone has more."""
    families: float = 0
    """The people with more than one."""
    each: float = 1
    """The rows that are measured, of a person who has any."""

    @property
    def noise(self) -> float:
        """For each row. A person's rows spread over cells, so it grows more slowly than they do."""
        return float(self.max_rows**0.8 / self.rows)

    @classmethod
    def of(cls, totals: Sequence[Bin], rho: float, limit: int) -> "Extent":
        """With the bound that minimises the share of rows left out plus 250 sigma / rows."""
        sizes = np.array([(b.low * max(b.high, 1)) ** 0.5 for b in totals])
        people, most = np.array([b.weight for b in totals]), max(int(totals[-1].high), 1)
        bounds = np.unique(np.geomspace(1, min(most, limit), 40).round())
        kept = np.maximum(np.minimum(sizes, bounds[:, None]) @ people, 1)
        best = int(np.argmin(250 * bounds / (2 * rho) ** 0.5 / kept - kept / kept[-1]))
        rows, families = float(kept[best]), float(people[sizes > 1].sum())
        each = rows / max(float(people[sizes > 0].sum()), 1)
        return cls(int(bounds[best]), rows, most, families, each)


def for_an_extent(people: float, rho: float, tables: int) -> float:
    """For one of so many lower tables: enough for noise of one person in 500."""
    return min(max((500 / people) ** 2 / 2, 0.003 * rho), 0.06 * rho / tables)


def before_tree_plan(people: float, rho: float, tables: int, is_long: bool) -> float:
    """The most that a tree spends on the sizes from which its plan is made."""
    constant = Most.CONSTANT_IF_LONG if is_long else Most.CONSTANT
    return (COUNTS[0] + constant) * rho + tables * for_an_extent(people, rho, tables)


class TableSizes(NamedTuple):
    """Of one table in a tree."""

    parent: str | None
    columns: int
    learnt: int
    is_ordered: bool
    counts: int
    """The most rows that a parent has."""
    parameters: int
    extent: Extent


def tree_plan(
    tables: Mapping[str, TableSizes], rho: float, left: float
) -> dict[tuple[str, str], float]:
    """The reserves of each table's "sizes", "own" columns and "links", and then its "analyses".

    They share what is `left` of `rho`, each by its noise to the `POWER`. A table's noise counts by
    the share of people who have rows in it. Otherwise the smallest, which no budget could save,
    would take the most.
    """
    extents = {name: table.extent for name, table in tables.items()}
    people = next(iter(extents.values())).rows
    noise = {name: x.noise * min(x.rows / x.each / people, 1) for name, x in extents.items()}
    needs, wanted = {}, {}
    for name, x in tables.items():
        plan = TablePlan(rho, x.extent.max_rows, parameters=x.parameters, rows=x.extent.rows)
        wanted[name, "analyses"], own = plan.analyses, (x.columns + 0.6 * x.learnt) * noise[name]
        if x.parent is None:
            needs[name, "own"] = 1.4 * own
            continue
        given = tables[x.parent].columns + 1
        links = 2.3 * (x.columns + x.is_ordered) * given**0.3 * noise[name]
        needs[name, "sizes"] = (
            0.27 * given**0.7 * min(max(x.counts, 2), MOST_COUNT_CODES) * noise[x.parent]
        )
        # All links of a history heed its calendar. A shared timeline needs the budget more.
        histories = [y for y in tables.values() if y.is_ordered and y.parent == x.parent]
        needs[name, "own"] = (1.9 if x.is_ordered and len(histories) == 1 else 0.95) * own
        needs[name, "links"] = links if x.counts > 1 else 0.6 * links
    cut = max(sum(wanted.values()) / (Most.ANALYSES * rho), 1)
    each = (left - sum(wanted.values()) / cut) / sum(x**POWER for x in needs.values())
    reserves = {step: each * need**POWER for step, need in needs.items()}
    return reserves | {step: x / cut for step, x in wanted.items()}


def tree_stages(
    reserves: Mapping[tuple[str, str], float], own: Iterable[Mapping[str, float]], rho: float
) -> dict[str, float]:
    """`TablePlan.stages` for a tree, given those of its tables' `own` columns."""
    found = dict.fromkeys(STAGES, 0.0)
    found["analyses"] = sum(x for (_, step), x in reserves.items() if step == "analyses")
    for stages in own:
        found |= {stage: found[stage] + x for stage, x in stages.items()}
    return found | {"links": max(rho - sum(found.values()), 0)}
