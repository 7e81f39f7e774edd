"""What a file stores of each class, and under which names.

A line has a class's name and its keys in `release.json`. `key=field` is a field that the class now
calls otherwise, so a rename changes no file. A field that is not listed is not stored, and a key
that an older file lacks takes the field's default. Any other change needs a new format. A named
tuple is stored as a list, so only the order of its fields counts.
"""

import re
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec

T = TypeVar("T")

TABLE, TREE = "synthesis", "linked synthesis"
FORMATS = {TABLE: 5, TREE: 5}
"""The newest of each kind of file."""
_RECORDS = """
TreeRecord: method guarantee people members public long=layout imprint
Member: name layout suffix keys order rules max_rows analyses own sizes ends chain doubtful
Member: unfinished untimed ticks changes logic
PublicTable: layout suffix keys texts levels codes
Chain: features outcomes scale timing
Outcome: feature shares terms constant
Feature: kind size ordered of number child edges reach column grid terms by_person
Timing: times steps ages origin earliest latest spread habits tilted
Habits: tick shares
Change: column base text scale cuts dithered

Record: method guarantee layout columns rules notes logic analyses imprint descriptions tendencies
Record: person_counts capped_rows hollows
Imprint: title publisher contact by
Tendency: rules share
PersonCounts: column counts sigma
Hollow: first second tiers caps

Guarantee: epsilon delta rho threshold_delta charges person max_rows schema_drafted schema_reviewed
Guarantee: private top top_dropped person_declared unit_declared total plan prior
Charge: purpose rho delta
Budget: epsilon delta rho threshold_delta
Total: epsilon delta rho threshold_delta runs mark
Cited: name is_release uncounted together

Layout: columns origin dialect definition
Storage: name family dtype unit zone precision scale categorical native number ordered label
Keys: primary link lookups unique
Definition: engine name columns constraints home
SqlColumn: name type kind required default generated levels named counter sequence refreshed
Constraint: kind name columns condition terms table key actions method

Column: name kind bins labels notation holds ordered missing low high roundness anchor spare aspect
Column: formula boxes shares strays
Bin: low high code weight
Label: text code weight role
Notation: temporal step decimals min_decimals pattern declared day_first zone
Anchor: column own_bins scales least
Aspect: columns kind boxes
Formula: text always age listed
Age: age birth on day reckoning spread
Reckoning: by year rounding late
Stray: low high share absolute

Result: analysis model estimates curves design coefficients
Analysis: name y x model where time by terms
Variable: index label reference
Design: model y terms where time groups is_binary notes
Estimate: term value se note is_share
Curve: group times survival se

Marginal: query sigma
View: column cells
SecondMoments: embedding sigma
Embedding: columns scores constant radius whitening
PriorMixture: shares weights rows margins sigmas
"""


@cache
def fields_of(kind: type) -> dict[str, str]:
    """From each key to the class's field. It is empty for a class that is stored as it is."""
    lines = re.findall(rf"^{kind.__name__}: (.*)", _RECORDS, re.MULTILINE)
    return {key: field or key for key, field in re.findall(r"(\w+)=?(\w*)", " ".join(lines))}


def stored(value: Any, **given: Any) -> Any:
    """As lists and dictionaries. `given` has the keys whose stored form the caller makes."""
    if isinstance(value, list | tuple):
        return [x if type(x) is int else stored(x) for x in value]  # Tables of them are long.
    if not fields_of(type(value)):  # type: ignore[arg-type]
        return value
    fields = fields_of(type(value)).items()  # type: ignore[arg-type]
    return {key: given[key] if key in given else stored(getattr(value, x)) for key, x in fields}


def live(document: Any, kind: type[T], **given: Any) -> T:
    """The inverse of `stored`, with each type checked. `given` may also have unstored fields."""
    fields, types = fields_of(kind), _types(kind)  # type: ignore[arg-type]
    values = {fields.get(key, key): x for key, x in given.items()}
    for key in fields.keys() & document.keys() - given.keys():
        own = types[fields[key]]
        values[fields[key]] = msgspec.convert(_renamed(document[key], _record_in(own)), own)
    return kind(**values)


def _renamed(value: Any, kind: type | None) -> Any:
    """With the names that the classes have, in every dictionary that stands for a `kind`."""
    if kind and isinstance(value, list):
        return [_renamed(x, kind) for x in value]
    if kind and isinstance(value, dict):
        return {x: _renamed(value[key], inner) for key, x, inner in _parts(kind) if key in value}
    return value


@cache
def _parts(kind: type) -> list[tuple[str, str, type | None]]:
    return [(key, x, _record_in(_types(kind)[x])) for key, x in fields_of(kind).items()]


def _record_in(annotation: Any) -> type | None:
    """The class in `tuple[Bin, ...] | None`, say."""
    if isinstance(annotation, type) and fields_of(annotation):
        return annotation
    return next(filter(None, map(_record_in, get_args(annotation))), None)


_types = cache(get_type_hints)
