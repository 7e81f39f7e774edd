"""The public tables that the benchmarks read: who made each, and where its file must be.

Only Adult comes with the repository. A benchmark that is asked for another says what it needs.
"""

import argparse
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@dataclass(frozen=True)
class PublicTable:
    file: str
    about: str


TABLES = {
    "adult": PublicTable(
        "adult.csv.gz",
        "Adult, by Becker and Kohavi, from the UCI Machine Learning Repository. It is in examples/",
    ),
    "acs_income": PublicTable(
        "acs_income_us2018.csv.gz",
        "the income task of folktables, from the US Census Bureau's American Community Survey of "
        "2018. Its columns are number codes: PINCP (0 or 1), RAC1P, SCHL, POBP, SEX, OCCP, RELP, "
        "COW, MAR, WKHP and AGEP. The recorded figures are of 332,900 rows",
    ),
    "diabetes": PublicTable(
        "diabetes130us.csv.gz",
        "Diabetes 130-US hospitals, by Strack and others, from the UCI Machine Learning "
        "Repository. The recorded figures are of 101,766 rows and 48 columns",
    ),
    "diamonds": PublicTable(
        "diamonds.csv.gz",
        "the diamonds table of R's ggplot2, with its ten columns and no row names",
    ),
    "housing": PublicTable(
        "california_housing.csv.gz",
        "California housing, by Pace and Barry, in the version of 20,640 rows and ten columns "
        "that has median_house_value and ocean_proximity",
    ),
    "nhanes": PublicTable(
        "nhanes.csv.gz",
        "the US National Center for Health Statistics' NHANES, with the columns Diabetes and Sex. "
        "The recorded figures are of 20,293 rows and 78 columns",
    ),
}


def stop(message):
    """End with one message and status 2, as tabveil does when the user must fix something."""
    print(message, file=sys.stderr)
    raise SystemExit(2)


def parser_for(description, tables=(), note=""):
    """A parser with the optional argument DATA, whose help lists the files of `tables`."""
    lines = (f"{name}: {TABLES[name].file} is {TABLES[name].about}." for name in tables)
    listed = [
        textwrap.fill(line, 96, initial_indent="  ", subsequent_indent="    ") for line in lines
    ]
    title = ["DATA holds a gzipped CSV file with a header for each table:"] if tables else []
    parser = argparse.ArgumentParser(
        description=description,
        epilog="\n".join([*title, *listed, note]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "data",
        type=existing,
        nargs="?",
        default=EXAMPLES,
        metavar="DATA",
        help="a folder of public tables (default: examples/, which has Adult)",
    )
    return parser


def existing(text):
    """The type of an argument that names a file or folder to read."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text)


def locate(folder, name):
    """A table's file, or None. Adult is always found."""
    paths = (place / TABLES[name].file for place in (folder, EXAMPLES))
    return next((path for path in paths if path.is_file()), None)


def require(folder, name):
    """A table's file, or one message that says how to supply it."""
    table = TABLES[name]
    return locate(folder, name) or stop(
        f"{folder} has no {table.file}. Give a folder DATA that holds it, as gzipped CSV with a "
        f"header. It is {table.about}."
    )


def present(names, found):
    """Those of `names` for which `found` is true. The others are named on standard error."""
    if absent := [name for name in names if not found(name)]:
        print(f"Left out, for want of data (see --help): {', '.join(absent)}.", file=sys.stderr)
    return [name for name in names if name not in absent]


def every_file(folder):
    """The CSV files of a folder, of which there must be one."""
    return sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")]) or stop(
        f"{folder} has no .csv or .csv.gz file. Any table with a header will do, and "
        "docs/benchmarks.md names the public ones of the recorded figures."
    )
