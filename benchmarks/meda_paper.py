"""Reproduces the MEDA paper, and prints its figures beside ours. Run it again to resume.

    python benchmarks/meda_paper.py FOLDER              with train/ and test.parquet
    python benchmarks/meda_paper.py Books_5.json.gz meta_Books.json.gz
    python benchmarks/meda_paper.py UserBehavior.csv

Each figure is a test metric after a fixed number of epochs. The part `lifetime-value` runs on
Complete Journey, whatever the data.
"""

import meda_published as paper
from lifetime_value import lifetime_values, past_mean
from meda_figures import (
    DIRECT,
    MEDA,
    Study,
    banks,
    controls,
    incremental,
    initialisers,
    pretrained,
    rivals,
)
from paper_data import meda_data
from reporting import header, row
from reproduction import Claims, parser_for, short
from runs import Runs

MOST_EPOCHS = 16
BUSINESS_TABLES = {
    "embeddings.optimizer": "adagrad",
    "embeddings.learning_rate": 0.01,
    "embeddings.init": "uniform",
    "embeddings.init_scale": 0.01,
}


def three_ways(study: Study, recipe: dict, metric: str) -> dict:
    """The first epoch of MEDA is ordinary training, so one run gives both."""
    meda = study.curves(recipe | MEDA, 2)
    return {
        "One epoch": meda.at(1, metric),
        "MEDA": meda.at(2, metric),
        "Incremental MEDA": study.curves(recipe | incremental(2)).at(metric=metric),
    }


def table_1(study: Study, claims: Claims) -> None:
    """Tables 1 and 5."""
    published, losses = paper.AUC[study.data.published], paper.LOG_LOSS_CHANGE[study.data.published]
    header("Table 1: AUC (the paper's)", "Seeds", *published)
    for network in study.networks:
        ours, at = three_ways(study, {"model": network}, "auc"), paper.NETWORKS.index(network)
        seeds = min(len(figure.values) for figure in ours.values())
        row(network, seeds, *(f"{ours[way]} ({short(published[way][at])})" for way in ours))
        for way in losses:
            claims.above(f"{network}: {way} beats one epoch", ours[way], ours["One epoch"])
    header("Table 5: log loss (our change, twice the paper's)", *published)
    for network in study.networks:
        ours, at = three_ways(study, {"model": network}, "logloss"), paper.NETWORKS.index(network)
        first = ours["One epoch"]
        changes = (
            f"{ours[way]} ({ours[way].mean - first.mean:+.4f}, {2 * losses[way][at]:+.4f})"
            for way in losses
        )
        row(network, first, *(changes if first.values else "--"))


def table_3(study: Study, claims: Claims) -> None:
    """How many epochs of MEDA on a share of the rows match one epoch on all."""
    header("Table 3", "Share", "Seeds", "One epoch on all", "Epochs", "AUC", "The paper's epochs")
    for network in study.networks:
        goal = study.curves(MEDA | {"model": network}, 1).at(1)
        for share, theirs in paper.EPOCHS_NEEDED[study.data.published].items():
            recipe = MEDA | {"model": network, "split.train_share": share}
            curves = study.curves(recipe, MOST_EPOCHS)
            if not curves.by_seed:
                continue
            enough = (n for n in range(1, MOST_EPOCHS + 1) if curves.at(n).mean >= goal.mean)
            needed, never = next(enough, 0), f"over {MOST_EPOCHS}"
            published = theirs[paper.NETWORKS.index(network)] or never
            reached, seeds = curves.at(needed), len(curves.by_seed)
            row(network, str(share), seeds, goal, needed or never, reached, published)
            if share == 0.5:
                claim = f"{network}: {MOST_EPOCHS} epochs on half the rows beat one on all"
                claims.above(claim, curves.at(), goal)


def lifetime_value(study: Study, claims: Claims) -> None:
    """Table 2. AUC is against "value above zero", and the tables train as on the paper's logs."""
    recipe = {"model": "dnn", "loss": "ziln", **BUSINESS_TABLES}
    metrics = ("auc", "gini", "mae", "rmse")
    ours = {metric: three_ways(study, recipe, metric) for metric in metrics}
    direct = study.curves(recipe | DIRECT, 2)
    header("Table 2: lifetime value", "Seeds", *metrics, "The paper's AUC")
    for way, theirs in paper.LIFETIME_VALUE_AUC.items():
        figures = [ours[metric][way] for metric in metrics]
        row(way, len(figures[0].values), *figures, short(theirs))
        if way != "One epoch":
            claims.above(f"{way} beats one epoch", figures[0], ours["auc"]["One epoch"])
    row("Two direct epochs", len(direct.by_seed), *(direct.at(2, m) for m in metrics), "")
    ordered = study.curves(recipe | incremental(1))
    figures = (ordered.at(metric=metric) for metric in metrics)
    row("One epoch in time order", len(ordered.by_seed), *figures, "")
    past = past_mean()
    row("The pair's past mean", "", *(short(past[metric]) for metric in metrics), "")
    claims.above("MEDA beats two direct epochs", ours["auc"]["MEDA"], direct.at(2))


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(table_1, table_3, controls, pretrained, rivals),
        *(initialisers, banks, lifetime_value),
    )
}


def main(argv: list[str] | None = None) -> None:
    given = parser_for(__doc__, PARTS, paper.NETWORKS).parse_args(argv)
    file, networks = given.out / "meda.jsonl", given.network or list(paper.NETWORKS)
    data = meda_data(given.data)
    clicks = Runs(file, data, not given.no_training)
    for name in given.part or PARTS:
        is_value = PARTS[name] is lifetime_value
        runs = Runs(file, lifetime_values(), not given.no_training) if is_value else clicks
        claims = Claims()
        PARTS[name](Study(runs, given.seeds, networks, data), claims)
        claims.show()


if __name__ == "__main__":
    main()
