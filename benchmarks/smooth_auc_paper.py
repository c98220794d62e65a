"""Reproduces the Smooth-AUC paper, and prints its figures beside ours. Run it again to resume.

    python benchmarks/smooth_auc_paper.py FOLDER        CiteULike-a: train, valid and test.csv.gz
    python benchmarks/smooth_auc_paper.py IMPRESSIONS [TABLE ...]     YiDian, split by time

Each loss gets the same candidate settings, on the first network with seed 0. Validation rows
choose among them, and choose each run's pass.
"""

from dataclasses import dataclass
from functools import partial

from paper_data import smooth_auc_data
from reporting import header, row
from reproduction import Claims, Figure, over_seeds, parser_for, short
from runs import Runs

NETWORKS, LOSSES = ("deepfm", "fibinet", "onn"), ("bce", "bpr", "smooth-auc")
METRICS = ("user_auc", "mrr", "hit@10")
# By network, then by loss in the order above: the metrics in theirs, in thousandths.
PUBLISHED = {
    "citeulike": {
        "deepfm": ((861, 248, 539), (887, 304, 623), (892, 339, 689)),
        "fibinet": ((875, 262, 585), (880, 316, 625), (889, 347, 691)),
        "onn": ((877, 264, 583), (886, 334, 645), (891, 351, 690)),
    },
    "yidian": {
        "deepfm": ((600, 76, 166), (626, 89, 177), (637, 108, 190)),
        "fibinet": ((621, 87, 183), (631, 93, 187), (637, 98, 192)),
        "onn": ((621, 91, 188), (632, 95, 195), (635, 103, 199)),
    },
}
SHARED = {"preset": "paper", "schedule": "direct", "metric": "user_auc"}
STOPPING = {"max_epochs": 80, "patience": 6}
CANDIDATES = [
    {"embeddings.learning_rate": rate, "embeddings.l2": l2}
    for rate, l2 in ((0.03, 0.003), (0.03, 0.01), (0.03, 0.03), (0.01, 0.01))
]
TAUS, PAPER_TAU = (0.005, 0.02, 0.1, 0.5), 0.02


@dataclass(frozen=True)
class Results:
    by_seed: list[dict]

    def figure(self, metric: str = "user_auc", part: str = "test") -> Figure:
        return Figure.of((each[part] for each in self.by_seed if part in each), metric)

    def cells(self) -> list:
        kept = ", ".join(str(each["kept"]) for each in self.by_seed)
        return [len(self.by_seed), kept or "-", *map(self.figure, METRICS)]


@dataclass(frozen=True)
class Study:
    runs: Runs
    seeds: int
    networks: list[str]
    published: str

    def _run(self, recipe: dict, seed: int) -> dict:
        return self.runs.best(
            SHARED | STOPPING | {"model": self.networks[0], "seed": seed} | recipe
        )

    def tried(self, loss: str) -> list[Figure]:
        """Each candidate's validation metric."""
        found = (over_seeds(1, partial(self._run, {"loss": loss} | each)) for each in CANDIDATES)
        return [Results(each).figure(part="valid") for each in found]

    def results(self, loss: str, changes: dict, tuned_as: str | None = None) -> Results:
        """The runs of a loss with its best candidate, or with that of `tuned_as`."""
        tried = self.tried(tuned_as or loss)
        if not all(figure.values for figure in tried):
            return Results([])
        best = max(range(len(tried)), key=lambda at: tried[at].mean)
        recipe = {"loss": loss} | CANDIDATES[best] | changes
        return Results(over_seeds(self.seeds, partial(self._run, recipe)))


def tuning(study: Study, claims: Claims) -> None:
    names = ("rate {}, L2 {}".format(*each.values()) for each in CANDIDATES)
    header(f"Validation user_auc, {study.networks[0]}", *names)
    for loss in LOSSES:
        row(loss, *study.tried(loss))


def table(study: Study, claims: Claims) -> None:
    header("Network", "Loss", "Seeds", "Kept pass", *METRICS, "The paper's")
    for network in study.networks:
        found = {}
        for loss, theirs in zip(LOSSES, PUBLISHED[study.published][network], strict=True):
            found[loss] = study.results(loss, {"model": network})
            published = " / ".join(short(each / 1000, 3) for each in theirs)
            row(network, loss, *found[loss].cells(), published)
        for better, worse in (("smooth-auc", "bce"), ("smooth-auc", "bpr"), ("bpr", "bce")):
            for metric in METRICS:
                pair = (found[loss].figure(metric) for loss in (better, worse))
                claims.above(f"{network}: {better} beats {worse}", *pair)


def tau(study: Study, claims: Claims) -> None:
    header(f"τ, {study.networks[0]}", "Seeds", "Kept pass", *METRICS)
    found = {}
    for each in TAUS:
        found[each] = study.results("smooth-auc", {} if each == PAPER_TAU else {"loss.tau": each})
        row(str(each), *found[each].cells())
    for end in (TAUS[0], TAUS[-1]):
        claims.above(f"τ {PAPER_TAU} beats τ {end}", found[PAPER_TAU].figure(), found[end].figure())


def search(study: Study, claims: Claims) -> None:
    """Where does Smooth-AUC beat BCE? The hybrids take the settings that were tuned for BCE."""
    hybrids = {
        "On logits, with 0.5 BCE": {"loss.on": "logits", "loss.bce_mix": 0.5},
        "On logits with τ 0.1, after 20 epochs of BCE": {
            "loss.on": "logits",
            "loss.tau": 0.1,
            "loss.bce_warmup": 20,
        },
    }
    conditions = {"As tuned": {}, **hybrids, "No L2": {"embeddings.l2": 0}}
    if study.published == "citeulike":
        conditions["Negatives drawn once"] = {"negatives.redraw": False}
        conditions["4 negatives a positive"] = {"negatives.count": 4}
    header(study.networks[0], "Loss", "Seeds", "Kept pass", *METRICS, "Light users' user_auc")
    for name, changes in conditions.items():
        is_hybrid = name in hybrids
        bce = study.results("bce", {} if is_hybrid else changes)
        smooth = study.results("smooth-auc", changes, tuned_as="bce" if is_hybrid else None)
        for loss, each in [("bce", bce)] * (not is_hybrid) + [("smooth-auc", smooth)]:
            row(name, loss, *each.cells(), each.figure(part="light users"))
        for metric in METRICS[:2]:
            pair = (each.figure(metric) for each in (smooth, bce))
            claims.above(f"{name}: smooth-auc beats bce", *pair)


PARTS = {part.__name__: part for part in (tuning, table, tau, search)}


def main(argv: list[str] | None = None) -> None:
    given = parser_for(__doc__, PARTS, NETWORKS).parse_args(argv)
    data = smooth_auc_data(given.data)
    runs = Runs(given.out / "smooth-auc.jsonl", data, not given.no_training)
    study = Study(runs, given.seeds, given.network or list(NETWORKS), data.published)
    for name in given.part or PARTS:
        claims = Claims()
        PARTS[name](study, claims)
        claims.show()


if __name__ == "__main__":
    main()
