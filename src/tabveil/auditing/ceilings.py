"""The ceilings that a limits file sets in advance for an audit's figures."""

import math
import numbers
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabveil.auditing.figures import FIGURES, Share
from tabveil.auditing.needs import Need
from tabveil.auditing.results.audits import Limit
from tabveil.auditing.results.findings import Finding, listed
from tabveil.runtime.errors import SettingError, about, suggest
from tabveil.runtime.files import PathLike, unreadable

_EXAMPLE = "Write them under [max], as in: tv2 = 0.03"


@about("limits")
def load_limits(
    source: PathLike | Mapping[str, Any] | None, unmet: Sequence[Need]
) -> dict[str, float]:
    """From a TOML file, or a dictionary of the same shape. Each must be one that can be checked."""
    if source is None:
        return {}
    where = "The limits" if isinstance(source, Mapping) else f"The limits in {source}"
    document = source if isinstance(source, Mapping) else _document(Path(source))
    if strays := [key for key in document if key != "max"]:
        raise SettingError(f"{where} have {strays[0]!r} outside [max]. {_EXAMPLE}")
    ceilings = document.get("max")
    if not isinstance(ceilings, Mapping) or not ceilings:
        raise SettingError(f"{where} set no ceiling. {_EXAMPLE}")
    for name, ceiling in ceilings.items():
        if name not in FIGURES:
            raise SettingError(f"{where} name no figure {name!r}. {suggest(str(name), FIGURES)}")
        is_number = isinstance(ceiling, numbers.Real) and not isinstance(ceiling, bool)
        if not is_number or not 0 <= ceiling < math.inf:
            raise SettingError(
                f"{where} give {ceiling!r} for {name}. Give a number from 0 up, without quotes."
            )
        is_share = isinstance(FIGURES[name], Share)
        if ceiling > 1 and (is_share or name.startswith("tv") or "auc" in name):
            raise SettingError(
                f"{where} give {ceiling!r} for {name}, which is never above 1. Write 5% as 0.05."
            )
        for need in (need for need in unmet if need in FIGURES[name].needs):
            raise SettingError(f"{where} cover {name}, which cannot be had. {need}")
    return {name: float(ceiling) for name, ceiling in ceilings.items()}


def _document(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return tomllib.loads("\n".join(raw.decode(encoding, "replace").splitlines()))
    except OSError as error:
        raise unreadable(path, error) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"{path} is not valid TOML: {error}. Correct it there.") from None


def check_limits(ceilings: Mapping[str, float], figures: Mapping[str, float | None]) -> list[Limit]:
    """Missed ones first. A figure that could not be measured has not met its limit."""
    limits = []
    for name, ceiling in ceilings.items():
        value = figures[name]
        limits.append(Limit(name, ceiling, value, value is not None and value <= ceiling))
    return sorted(limits, key=lambda limit: limit.met)


def of_limits(limits: Sequence[Limit]) -> Iterator[Finding]:
    for limit in (limit for limit in limits if not limit.met):
        value = "could not be measured" if limit.value is None else f"is {limit.value:.4g}"
        text = f"Limit missed: {limit.name} {value}, and may be at most {limit.ceiling:g}."
        yield Finding("bad", "limits", text)
    if limits and all(limit.met for limit in limits):
        yield Finding("ok", "limits", f"Every limit is met: {listed(x.name for x in limits)}.")
