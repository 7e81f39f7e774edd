"""Tables and pictures from the parts that run.py wrote."""

import math

import polars as pl
from matplotlib.figure import Figure

KEYS = ["experiment", "observation", "measure", "delta"]
TARGETS = {"bits": 0.01, "nats": 0.015}
PANELS = [
    ("binary_correlated", "mutual_information"),
    ("binary_correlated", "maximal_leakage"),
    ("binary_random", "mutual_information"),
    ("symmetric_pair_m10_p0.4", "mutual_information"),
    ("symmetric_pair_m10_p0.4", "maximal_leakage"),
    ("symmetric_pair_m10_p0.4", "arimoto_2"),
    ("gaussian_scalar_rho0.85", "mutual_information"),
    ("gaussian_5d", "mutual_information"),
]
GAP = pl.col("leakage") - pl.col("optimum")
OVER = pl.col("distortion") - pl.col("delta")


def report(folder, optima):
    exact = pl.read_csv(folder / "exact.csv")
    trained = _read(folder, "adversarial-*.csv").join(exact, on=KEYS)
    best = exact.filter(observation="full", measure="mutual_information")
    thesis = _read(folder, "objective-*.csv").join(best, on=["experiment", "delta"])
    with pl.Config(tbl_rows=200, tbl_cols=20, tbl_width_chars=180, float_precision=4):
        if optima:
            known = pl.read_csv(optima, schema_overrides={"delta": pl.Float64})
            both = known.join(exact, on=KEYS, how="left").fill_null(math.inf)
            error = (both["optimum"] - both["optimum_right"]).abs().max()
            print(f"exact: at most {error:.1e} from {both.height} optima")
        print("adversarial, worst of the seeds", _gaps(trained), sep="\n")
        print("the thesis's objective", _objective(thesis), sep="\n")
    _curves(exact, trained).savefig(folder / "thesis-optimum.png")
    _sweeps(best, thesis).savefig(folder / "thesis-objective.png")


def _read(folder, pattern):
    return pl.concat(map(pl.read_csv, sorted(folder.glob(pattern))), how="diagonal_relaxed")


def _gaps(trained):
    gaussian = pl.col("experiment").str.starts_with("gaussian")
    target = pl.when(gaussian).then(TARGETS["nats"]).otherwise(TARGETS["bits"])
    rows = trained.group_by(KEYS).agg(
        gap=GAP.max(),
        exact_gap=(pl.col("exact_sample") - pl.col("optimum")).max(),
        sample_gap=pl.col("sample_gap").max(),
        over_fitted=(pl.col("fitted") - pl.col("delta")).max(),
        over_true=OVER.max(),
    )
    summary = rows.group_by("experiment", "measure").agg(
        pl.exclude(KEYS).max(),
        rows=pl.len(),
        missed=(pl.col("gap") > target.first()).sum(),
        exact_missed=(pl.col("exact_gap") > target.first()).sum(),
    )
    return summary.sort("experiment", "measure")


def _objective(thesis):
    keys = ["experiment", "recipe", "penalty", "alpha"]
    spread = (pl.col("leakage").max() - pl.col("leakage").min()).over(*keys, "delta")
    summary = (
        thesis.with_columns(spread=spread)
        .group_by(keys)
        .agg(
            mean_gap=GAP.mean(),
            worst_gap=GAP.max(),
            most_over=OVER.max(),
            at_zero=pl.col("distortion").filter(delta=0).mean(),
            at_most=pl.col("distortion").filter(pl.col("delta") == pl.col("delta").max()).mean(),
            seed_spread=pl.col("spread").max(),
        )
    )
    return summary.sort(keys)


def _unit(experiment):
    return "nats" if experiment.startswith("gaussian") else "bits"


def _curves(exact, trained):
    figure = Figure((13, 6.2), dpi=90, layout="constrained")
    for axes, (experiment, measure) in zip(figure.subplots(2, 4).flat, PANELS, strict=True):
        for observation, colour in (("full", "#0072b2"), ("useful_only", "#d55e00")):
            which = {"experiment": experiment, "measure": measure, "observation": observation}
            line, dots = exact.filter(**which).sort("delta"), trained.filter(**which)
            axes.plot(line["delta"], line["optimum"], color=colour, label=f"optimum, {observation}")
            label = f"adversarial, five seeds, {observation}"
            axes.plot(dots["delta"], dots["leakage"], ".", color=colour, label=label)
        axes.set(title=experiment, xlabel="budget", ylabel=f"{measure}, {_unit(experiment)}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _sweeps(best, thesis):
    """Mutual information against the distortion that was reached, as the budget is not held."""
    binary = thesis.filter(experiment="binary_correlated")
    usual, scalar = binary.filter(penalty=500), thesis.filter(experiment="gaussian_scalar_rho0.85")
    some = usual.filter(pl.col("alpha").is_in([1.001, 1.2, 2.0, 100.0, 100_000.0]))
    panels = {
        "binary, log-loss": (usual.filter(alpha=1), "recipe"),
        "binary, loss 1 - Q": (usual.filter(alpha=math.inf), "recipe"),
        "binary, Adam, by alpha": (some.filter(recipe="adam"), "alpha"),
        "binary, SGD, by alpha": (some.filter(recipe="sgd"), "alpha"),
        "binary, Adam, by lambda": (binary.filter(recipe="adam", alpha=1), "penalty"),
        "scalar Gaussian, log-loss": (scalar.filter(alpha=1), "recipe"),
        "scalar Gaussian, Adam, by alpha": (scalar.filter(recipe="adam"), "alpha"),
        "5-d Gaussian, log-loss": (thesis.filter(experiment="gaussian_5d"), "recipe"),
    }
    figure = Figure((13, 6.2), dpi=90, layout="constrained")
    for axes, (title, (runs, key)) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        if runs.is_empty():
            axes.remove()
            continue
        experiment = runs["experiment"][0]
        line = best.filter(experiment=experiment).sort("delta")
        axes.plot(line["delta"], line["optimum"], "k-", linewidth=1, label="optimum")
        for value, marker in zip(runs[key].unique().sort(), "ox+s^", strict=False):
            dots, label = runs.filter(**{key: value}), value if key == "recipe" else f"{value:g}"
            axes.plot(dots["distortion"], dots["leakage"], marker, fillstyle="none", label=label)
        axes.set(title=title, xlabel="distortion reached", ylabel=f"I(X;Z), {_unit(experiment)}")
        axes.legend(fontsize="small")
    return figure
