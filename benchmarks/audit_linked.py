"""How often the audit of linked tables says no, on releases whose nature is known.

Each DATABASE is a folder with a file for each table and a schema.toml that names every link. Its
people are cut at random into real tables, a holdout and a fresh sample of about equal size.
"""

import argparse
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import tabveil
from harness import tally

Tables = dict[str, pl.DataFrame]
Links = dict[str, dict[str, Any]]


def read(folder: Path) -> tuple[Path, Links, Tables]:
    """A database's schema file, its links, and its tables as text."""
    schema = folder / "schema.toml"
    links = tomllib.loads(schema.read_text("utf-8"))["tables"]
    parts = tabveil.split(folder, schema=schema, seed=0)
    return schema, links, {name: pl.concat(part[name] for part in parts) for name in links}


def of_people(tables: Tables, links: Links, rows: np.ndarray) -> Tables:
    """These top rows, with their descendants. The schema lists a parent before its children."""
    kept: Tables = {}
    for name, spec in links.items():
        if parent := spec.get("parent"):
            keys = kept[parent][links[parent]["key"]]
            kept[name] = tables[name].filter(pl.col(spec["link"]).is_in(keys.implode()))
        else:
            kept[name] = tables[name][rows]
    return kept


def renumbered(tables: Tables, links: Links, rng: np.random.Generator) -> Tables:
    new = {
        name: dict(zip(keys, (rng.permutation(len(keys)) + 1).astype(str), strict=True))
        for name, spec in links.items()
        if "key" in spec
        for keys in [tables[name][spec["key"]]]
    }
    return {
        name: tables[name].with_columns(
            pl.col(spec[role]).replace_strict(new[table])
            for role, table in (("key", name), ("link", spec.get("parent")))
            if role in spec
        )
        for name, spec in links.items()
    }


def releases(real: Tables, fresh: Tables, links: Links, seed: int) -> dict[str, Tables]:
    people = np.arange(len(real[next(iter(links))]))
    few, others = np.split(people, [people.size // 50])
    parts = of_people(real, links, few), of_people(fresh, links, others)
    lower = {name: spec for name, spec in links.items() if "parent" in spec}
    leaves = set(lower) - {spec["parent"] for spec in lower.values()}
    return {
        "a copy": real,
        "a copy with 30% of the lowest rows left out": real
        | {name: real[name].sample(fraction=0.7, seed=seed) for name in leaves},
        "a fresh sample with 2% of real people": {
            name: pl.concat(part[name] for part in parts) for name in links
        },
        "a fresh sample": fresh,
        "its children, dealt out at random": fresh
        | {n: fresh[n].with_columns(pl.col(x["link"]).shuffle(seed)) for n, x in lower.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="+", type=Path, metavar="DATABASE")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--people", type=int, default=2000)
    arguments = parser.parse_args()
    verdicts = defaultdict(list)
    for folder in arguments.databases:
        schema, links, whole = read(folder)
        people = len(whole[next(iter(links))])
        for seed in range(arguments.repeats):
            rng, size = np.random.default_rng(seed), min(arguments.people, people // 3)
            thirds = rng.permutation(people)[: 3 * size].reshape(3, size)
            real, holdout, fresh = (of_people(whole, links, rows) for rows in thirds)
            made = releases(real, fresh, links, seed)
            named = {name: renumbered(tables, links, rng) for name, tables in made.items()}
            audit = tabveil.audit(real, named, holdout=holdout, schema=schema)
            for x in audit.to_dict()["releases"]:
                verdicts[x["name"]].append((x["verdict"]["risk"], x["verdict"]["links"]))
    tally(verdicts, "risk", "links")


if __name__ == "__main__":
    main()
