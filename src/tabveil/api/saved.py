"""Open a .tvl file of either kind, and sample one."""

from typing import Any

from tabveil.io import archive
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import entry_point
from tabveil.runtime.files import PathLike
from tabveil.synth.run.release import Release
from tabveil.synth.stored import loading


@entry_point
def load(path: PathLike) -> Any:
    """The `Release` or the `Mechanism` that its `save` method, or `--save`, wrote."""
    if archive.read(path, lambda *opened: archive.read_manifest(*opened)["kind"]) != "mechanism":
        return load_release(path)
    from tabveil.hiding import mechanism
    from tabveil.hiding.stored import store

    return mechanism.Mechanism(store.load(path))


def load_release(path: PathLike) -> Release:
    return Release(archive.read(path, loading.load))


def sample_saved(
    saved: PathLike,
    output: Any,
    rows: int | None,
    given: list[str],
    generator: str | None,
    device: str,
    seed: int | None,
) -> tuple[Release, int]:
    """`load`, `refit` and `write`. Also returns the number of rows."""
    found = load_release(saved)
    found._check_output(output, rows, [saved])
    conditions = _conditions(given, found.columns)
    if generator or device != "cpu":
        found = found.refit(generator, device=device, seed=seed)
    return found, found.write(output, rows, given=conditions, seed=seed)


def _conditions(given: list[str], columns: list[str]) -> dict[str, object]:
    """A name or a value may itself hold "=", as in income=<=50K."""
    conditions: dict[str, object] = {}
    for text in given:
        if "=" not in text:
            raise SettingError(f"--given takes COLUMN=VALUE, not {text!r}.", "given")
        name = max(
            (c for c in columns if text.startswith(f"{c}=")),
            key=len,
            default=text.partition("=")[0],
        )
        value = text[len(name) + 1 :]
        if conditions.setdefault(name, value) != value:
            raise SettingError(
                f"The condition is impossible: {name!r} is given two values. Give one.", "given"
            )
    return conditions
