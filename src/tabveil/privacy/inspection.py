"""Looks at the rows before the charge, with no noise. Each ends in a column's name or a refusal."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from tabveil.io.read.keys import Keys
from tabveil.io.read.source import Source
from tabveil.privacy import links, repeated
from tabveil.privacy.repeated import Sign
from tabveil.runtime.errors import TabveilError

__all__ = ["Inspector", "Sign"]


@dataclass(frozen=True)
class Inspector:
    """The checks of a run get this in place of its tables, and so no cell and no count."""

    _sources: Mapping[str, Source]
    _keys: Mapping[str, Keys]
    """The top table is first."""

    def names(self, table: str) -> list[str]:
        return self._sources[table].layout.names

    def repeated_id(
        self, but: Collection[str] = (), linked: Collection[str] = (), above: Sign = Sign.NONE
    ) -> str | None:
        """As `repeated.repeated_id`, in the top table."""
        return repeated.repeated_id(self._top, but, linked, above)

    def coarser_id(self, person: str, above: Sign) -> str | None:
        """An id in the top table that is shared by some of those whom `person` tells apart."""
        if not (found := [x.name for x in repeated.suspects(self._top, above, [person])]):
            return None
        top = self._top
        return next((x for x in found if links.spans(top, x, links.owned_by(top, person))), None)

    def shared_id(
        self, linked: Mapping[str, Collection[str]], above: Sign
    ) -> tuple[str, str] | None:
        """A lower table's id, or a column of `linked`, with a value under several top rows."""
        found = []
        for table, keys in list(self._keys.items())[1:]:
            but = [*(x for link in keys.links for x in link.columns)]
            but += [x for key in keys.candidates if len(key) == 1 or {*key} & {*but} for x in key]
            suspects = repeated.suspects(self._sources[table], above, but)
            found += [(table, x) for x in (*linked[table], *(x.name for x in suspects))]
        lineage = links.of_tree(self._sources, self._keys)[0] if found else {}
        shared = ((t, x) for t, x in found if links.spans(self._sources[t], x, lineage[t].parts()))
        return next(shared, None)

    def check_sizes(
        self, check: Callable[[str, int], None], people: int | None, caps: Mapping[str, int | None]
    ) -> None:
        """Give an output's `check` the rows that each table will have beside so many top rows."""
        rows, top = dict[str, int](), max(self._top.value_counts.rows, 1)
        for name, keys in self._keys.items():
            rows[name] = self._sources[name].value_counts.rows * (people or top) // top
            if keys.parent and (cap := caps.get(name)):
                rows[name] = min(rows[name], cap * rows[keys.parent])
            check(name, 0)  # What is wrong at any size tells nothing of the rows.
            try:
                check(name, rows[name])
            except TabveilError as refusal:
                raise refusal.within("Confidential, not for publication") from None

    @property
    def _top(self) -> Source:
        return self._sources[next(iter(self._keys))]
