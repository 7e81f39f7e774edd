"""`tabveil hide` on real tables, beside dropping the column, CorrelationRemover and LEACE.

It runs with --observe full --no-keep-shares, as the other ways see the secret too. Those are scored
only with --peers. The attackers here share no code with the product's.
"""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score

from harness import add_peers, timed_tabveil
from public_tables import locate, parser_for, present, require

SCORED_ROWS, MOST_INDICATORS = 50_000, 24
CODES = ("SCHL", "POBP", "OCCP", "RELP", "COW", "MAR")


@dataclass(frozen=True)
class Case:
    table: str
    secrets: tuple[str, ...]
    target: str
    codes: tuple[str, ...] = ()
    """Columns of numbers that are categories."""
    declared: bool = False
    """Whether a schema tells tabveil so."""


ACS = ("acs_income", ("SEX", "RAC1P"), "PINCP", CODES)
CASES = {
    "adult": Case("adult", ("sex",), "income"),
    "acs": Case(*ACS, declared=True),
    "acs-no-schema": Case(*ACS),
}


def hide(case, source, folder, options):
    """The release, and what it cost."""
    command = ["hide", source, "-o", folder / "out.csv", f"--method={options.method}"]
    command += [f"--sensitive={name}" for name in case.secrets]
    command += [f"--keep={case.target}", f"--distortion={options.distortion}"]
    command += ["--observe=full", "--no-keep-shares"]
    if case.declared:
        entries = (f'[columns.{name}]\ntype = "category"\n' for name in case.codes)
        (folder / "schema.toml").write_text("".join(entries))
        command += ["--schema", folder / "schema.toml"]
    cost = timed_tabveil(*command)
    print(cost.messages, f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB", flush=True)
    return pd.read_csv(folder / "out.csv")


def features(table, real, case):
    """Indicators for a category with few values, and the rank by frequency for one with many."""
    columns = []
    for name in real.columns.drop([*case.secrets, case.target]):
        if name not in case.codes and pd.api.types.is_numeric_dtype(real[name]):
            columns.append((table[name] - real[name].mean()) / real[name].std())
            continue
        codes = real[name].value_counts().index.get_indexer(table[name])
        columns += [codes == code for code in range(min(real[name].nunique(), MOST_INDICATORS))]
        columns += [codes / real[name].nunique()] * (real[name].nunique() > MOST_INDICATORS)
    return np.column_stack(columns).astype(float)


def attack(x, secret):
    """The better of boosting and a forest. Each group against the rest, weighted by its rows."""
    cut = len(x) * 2 // 3
    models = (
        HistGradientBoostingClassifier(
            learning_rate=0.2, l2_regularization=10, n_iter_no_change=4, random_state=0
        ),
        RandomForestClassifier(40, min_samples_leaf=10, n_jobs=-1, random_state=0),
    )
    aucs = []
    for model in models:
        guesses = model.fit(x[:cut], secret[:cut]).predict_proba(x[cut:])
        truth = secret[cut:, None] == model.classes_
        aucs.append(roc_auc_score(truth.astype(int), guesses, average="weighted"))
    return max(max(auc, 1 - auc) for auc in aucs)


def score(name, x, true_x, real, case):
    """Accuracy is of a model trained on the release: tested on it, and on the true rows."""
    cut, target = len(x) * 2 // 3, pd.factorize(real[case.target])[0]
    seen = np.column_stack([x, target])
    line = f"{name:<20}" + "".join(
        f"  {s} AUC {attack(seen, real[s].to_numpy()):.3f}" for s in case.secrets
    )
    if x.shape[1]:
        model = HistGradientBoostingClassifier(random_state=0).fit(x[:cut], target[:cut])
        accuracy = (model.score(rows[cut:], target[cut:]) for rows in (x, true_x))
        line += "  accuracy {:.3f}, on true rows {:.3f}".format(*accuracy)
    print(line, flush=True)


def run(case, source, options, folder):
    whole = pd.read_csv(source)
    rows = np.random.default_rng(0).permutation(len(whole))[:SCORED_ROWS]
    real, true_x = whole.iloc[rows], features(whole.iloc[rows], whole, case)
    if options.method != "skip":
        release = hide(case, source, folder, options)
        score("tabveil", features(release.iloc[rows], whole, case), true_x, real, case)
    if options.peers:
        score("kept column alone", true_x[:, :0], true_x, real, case)
        score("drop the column", true_x, true_x, real, case)
        secrets = pd.get_dummies(real[list(case.secrets)].astype(str), drop_first=True)
        np.save(folder / "features.npy", true_x)
        np.save(folder / "secrets.npy", secrets.to_numpy(float))
        subprocess.run(
            [options.peers, Path(__file__).with_name("hiding_peers.py"), folder], check=True
        )
        for tool in ("CorrelationRemover", "LEACE"):
            score(tool, np.load(folder / f"{tool}.npy"), true_x, real, case)


def main():
    parser = parser_for(__doc__, ("adult", "acs_income"))
    add_peers(parser, "fairlearn concept-erasure", ["fairlearn", "concept_erasure"])
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: those that are found")
    parser.add_argument("--method", default="auto", help="a method of hide, or 'skip'")
    parser.add_argument("--distortion", type=float, default=0.1)
    options = parser.parse_args()
    names = options.cases or present(CASES, lambda name: locate(options.data, CASES[name].table))
    sources = {name: require(options.data, CASES[name].table) for name in names}
    for name, source in sources.items():
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            run(CASES[name], source, options, Path(folder))


if __name__ == "__main__":
    main()
