"""What a release stores changes only with its format."""

from pathlib import Path

from msgspec import inspect

from tabveil.synth.linked import store as linked
from tabveil.synth.release import store

FIELDS = Path(__file__).parents[2] / "stored" / "fields.txt"


def fields_of(*classes):
    """A line for each record that they hold, at any depth."""
    found, kinds = {}, list(inspect.multi_type_info(classes))
    for kind in kinds:
        if hasattr(kind, "fields") and kind.cls not in found:
            found[kind.cls] = " ".join([f"{kind.cls.__name__}:", *(x.name for x in kind.fields)])
            kinds += [x.type for x in kind.fields]
        kinds += [getattr(kind, x) for x in ("item_type", "value_type") if hasattr(kind, x)]
        kinds += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return sorted(found.values())


def stored_fields():
    formats = f"synthesis {store.FORMAT}, linked synthesis {linked.FORMAT}"
    return [formats, *fields_of(store._Manifest, linked._TreeManifest)]


def test_a_record_changes_only_with_the_format():
    """If it fails: raise the format, extend `synth/release/upgrade.py`, and store a new file."""
    assert stored_fields() == FIELDS.read_text().splitlines()
