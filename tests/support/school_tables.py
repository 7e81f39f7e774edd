"""A made-up SQLite database with the keys that real ones have, and no tree among them."""

import contextlib
import sqlite3

import numpy as np

SUBJECTS = ("art", "biology", "chemistry", "drama", "english", "french")
PUBLIC = {"tables": {x: {"public": True} for x in ("sites", "terms", "books", "shelves")}}
_SCRIPT = """
    CREATE TABLE sites (site TEXT PRIMARY KEY);
    CREATE TABLE terms (year INTEGER, club TEXT, PRIMARY KEY (year, club));
    CREATE TABLE shelves (shelf INTEGER PRIMARY KEY, genre TEXT);
    CREATE TABLE books (book INTEGER PRIMARY KEY, shelf REFERENCES shelves, price REAL);
    CREATE TABLE pupils (site TEXT REFERENCES sites, pupil_no INTEGER, card TEXT UNIQUE, sex TEXT,
        PRIMARY KEY (site, pupil_no));
    CREATE TABLE notes (site TEXT NOT NULL, pupil_no INTEGER NOT NULL, day DATE,
        visit INTEGER REFERENCES visits, FOREIGN KEY (site, pupil_no) REFERENCES pupils);
    CREATE TABLE visits (visit INTEGER PRIMARY KEY, site TEXT, pupil_no INTEGER, day DATE,
        before INTEGER REFERENCES visits, FOREIGN KEY (site, pupil_no) REFERENCES pupils);
    CREATE TABLE loans (visit INTEGER NOT NULL REFERENCES visits, line_no INTEGER, site TEXT,
        pupil_no INTEGER, book INTEGER REFERENCES books, price REAL, genre TEXT,
        PRIMARY KEY (visit, line_no), FOREIGN KEY (site, pupil_no) REFERENCES pupils);
    CREATE TABLE marks (card TEXT REFERENCES pupils (card), subject TEXT, year INTEGER, club TEXT,
        PRIMARY KEY (card, subject), FOREIGN KEY (year, club) REFERENCES terms);
"""
TERMS = [(2020, "chess"), (2020, "choir"), (2021, "choir"), (2021, "judo"), (2022, "judo")]
BOOKS = [(i, i % 10, 5 + i % 7 * 1.25) for i in range(600)]
SHELVES = [(i, "poems" if i < 2 else f"kind {i // 2}") for i in range(10)]
LENT = [x for x in BOOKS if x[1] < 2][:40]


def school(pupils):
    """Only some books of poems are lent. One note in four is about no visit."""
    rng = np.random.default_rng(0)
    rows = {"sites": [("north",), ("south",)], "terms": TERMS, "shelves": SHELVES, "books": BOOKS}
    rows |= {name: [] for name in ("pupils", "visits", "notes", "loans", "marks")}
    for i in range(pupils):
        key, card, before = (("north", "south")[i % 2], i // 2), f"c{i}", None
        rows["pupils"].append((*key, card, "FM"[rng.integers(2)]))
        for day in np.sort(rng.choice(300, rng.integers(1, 4), replace=False)):
            visit, date = len(rows["visits"]) + 1, str(np.datetime64("2020-01-01") + day)
            rows["visits"].append((visit, *key, date, before))
            rows["notes"].append((*key, date, visit if rng.random() < 0.75 else None))
            for line in range(rng.integers(3)):
                book, _, price = LENT[rng.integers(len(LENT))]
                rows["loans"].append((visit, line + 1, *key, book, price, "poems"))
            before = visit
        for subject in rng.choice(SUBJECTS, rng.integers(1, 4), replace=False).tolist():
            rows["marks"].append((card, subject, *TERMS[rng.integers(len(TERMS))]))
    return rows


def saved(path, rows):
    path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        file.executescript(_SCRIPT)
        for name, cells in rows.items():
            file.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(cells[0]))})", cells)
    return path
