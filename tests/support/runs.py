"""Small tables, and syntheses of them with seeded noise."""

import csv
import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl

import tabveil
from support.noise import SeededNoise
from tabveil.api import synthesis
from tabveil.columns.schema import load_schema
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.request import Request
from tabveil.synth.run.verification import Verification

CLINIC_SCHEMA = {
    "columns": {
        "ward": {"values": ["north", "south", "east"], "missing": []},
        "age": {"type": "integer", "min": 10, "max": 39, "missing": []},
        "smoker": {"values": ["no", "yes"], "missing": []},
        "visits": {"type": "integer", "min": 0, "max": 9, "missing": []},
    }
}


def clinic(rows=5000, seed=0):
    """Four related columns, within `CLINIC_SCHEMA`."""
    rng = np.random.default_rng(seed)
    ward = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    age = np.clip(np.rint(rng.normal(18 + 6 * ward, 4)), 10, 39).astype(int)
    smoker = rng.random(rows) < (age - 10) / 40
    return pl.DataFrame(
        {
            "ward": np.array(["north", "south", "east"])[ward],
            "age": age,
            "smoker": np.where(smoker, "yes", "no"),
            "visits": np.minimum(rng.poisson(1 + 3 * smoker), 9),
        }
    )


def coded(codes, size):
    """A table of (rows, columns) codes, and its schema."""
    frame = pl.DataFrame({f"c{j}": column for j, column in enumerate(codes.T)})
    entry = {"type": "integer", "min": 0, "max": size - 1, "missing": []}
    return frame, {"columns": dict.fromkeys(frame.columns, entry)}


def request(epsilon, delta=1e-9, schema=None, **options):
    return Request(epsilon=epsilon, delta=delta, schema=load_schema(schema), **options)


def synth(data, epsilon=1.0, seed=0, **options):
    """`tabveil.synthesize`, with seeded noise in place of the real."""
    with mock.patch.object(synthesis, "ExactNoise", lambda: SeededNoise(seed)):
        return tabveil.synthesize(data, epsilon, seed=seed, **options)


def own(release):
    """A lone table's record, evidence and model."""
    return release._record.top.own


def altered(release, evidence=None, **changes):
    """Had a lone table's record or measurements been otherwise."""
    table = own(release)
    record, evidence = replace(table.record, **changes), evidence or table.evidence
    return tabveil.Release(TreeRecord.of_table(replace(table, record=record, evidence=evidence)))


def verification_of(release, analyses):
    record = release._record
    return Verification(record, record.placed(load_schema({"analyses": analyses}), ()))


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def read_text(path):
    """Every cell as it is spelled in the file."""
    return pl.read_csv(path, infer_schema=False).fill_null("")


def through_csv(folder, columns, epsilon=1.0, **options):
    """The release of a CSV file with these columns, and its output as text."""
    release = synth(write_csv(folder / "in.csv", columns), epsilon, **options)
    release.write(folder / "out.csv", seed=0)
    return release, read_text(folder / "out.csv")


def distance(real, fake, columns):
    """The total variation between two frames' marginals on `columns`."""
    parts = [f.select(*columns, share=sign / len(f)) for f, sign in ((real, 1), (fake, -1))]
    return pl.concat(parts).group_by(columns).sum()["share"].abs().sum() / 2


def pair_distance(real, fake):
    return np.mean([distance(real, fake, p) for p in itertools.combinations(real.columns, 2)])
