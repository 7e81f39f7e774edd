"""The default with one part taken out: its geometric mean error, over that of the whole."""

from dataclasses import replace
from unittest import mock

from coded import geometric_mean, parser_for, tables_of
from harness import heading, row
from tabveil.synth.budget import Marginals
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.select.settings import RoundSettings


def planned(change, kind=RoundSettings):
    usual = kind.of
    return mock.patch.object(kind, "of", lambda *arguments: change(usual(*arguments)))


WITHOUT = {
    "adaptive rounds": planned(lambda p: replace(p, rounds=1, picks=p.rounds * p.picks)),
    "triples": planned(lambda p: replace(p, triples=False)),
    "merged views": planned(lambda p: replace(p, coarse_sizes=())),
    "second moments": planned(lambda p: p._replace(moments=1e-6), Marginals),
    "the two priors": planned(lambda p: replace(p, fit=replace(p.fit, pull=0, smooth=0))),
    "matched rounding": mock.patch.object(Mixture, "rows", Mixture.draws),
}


def main():
    parser = parser_for(__doc__, ("adult", "housing"))
    parser.add_argument("--epsilon", type=float, default=1)
    args = parser.parse_args()

    def error(table):
        return geometric_mean(table.median_errors(args.epsilon, args.runs))

    with tables_of(args) as tables:
        whole = {table: error(table) for table in tables}
        heading("without", *(table.name for table in tables))
        for part, patch in WITHOUT.items():
            with patch:
                row(part, *(f"{error(table) / whole[table]:.2f}" for table in tables))


if __name__ == "__main__":
    main()
