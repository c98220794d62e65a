"""The MEDA paper's figures, as tables of test AUC by epoch: controls, rivals and ablations."""

from dataclasses import dataclass

from reporting import header, row
from reproduction import Claims, Figure, over_seeds
from runs import Data, Runs

MEDA, DIRECT = {"schedule": "meda"}, {"schedule": "direct"}
STRENGTHS = (10, 100, 1000)


def incremental(banks: int, **more) -> dict:
    return {"schedule": "meda-incremental", "banks": banks, **more}


@dataclass(frozen=True)
class Curves:
    """One recipe's test metrics: by seed, then by pass."""

    by_seed: list[list[dict]]

    def at(self, number: int = 0, metric: str = "auc") -> Figure:
        """After the pass of that number, from 1; by default, after the last."""
        return Figure.of((curve[number - 1] for curve in self.by_seed), metric)

    def best(self) -> Figure:
        """At the pass with the best mean. This flatters, so it serves for rivals and for peaks."""
        passes = len(self.by_seed[0]) if self.by_seed else 1
        return max(map(self.at, range(1, passes + 1)), key=lambda figure: figure.mean)


@dataclass(frozen=True)
class Study:
    runs: Runs
    seeds: int
    networks: list[str]
    """The tables run each. The figures run the first."""
    data: Data

    def curves(self, recipe: dict, epochs: int | None = None, lead_in: int = 0) -> Curves:
        def run(seed: int) -> list[dict]:
            settings = {"preset": "paper", "model": self.networks[0], "seed": seed, **recipe}
            return self.runs.curve(settings, epochs, lead_in)

        return Curves(over_seeds(self.seeds, run))

    def by_epoch(self, title: str, recipes: dict[str, dict], epochs: int) -> dict[str, Curves]:
        shown = range(1, epochs + 1)
        header(f"{title}, {self.networks[0]}", "Seeds", *map(str, shown))
        found = {}
        for name, recipe in recipes.items():
            found[name] = curves = self.curves(recipe, epochs)
            row(name, len(curves.by_seed), *map(curves.at, shown))
        return found


def controls(study: Study, claims: Claims) -> None:
    """Figure 2 (a)."""
    overfit = ("direct", "network-frozen", "network-frozen-later")
    overfit += ("network-reset-same", "network-reset")
    safe = ("bank-frozen", "bank-frozen-later", "bank-reset-same", "meda")
    found = study.by_epoch("Figure 2 (a)", {s: {"schedule": s} for s in overfit + safe}, 6)
    direct = found["direct"]
    claims.above("direct: epoch 2 is below epoch 1", direct.at(1), direct.at(2))
    for name in overfit:
        claims.above(f"{name}: the last epoch is below the best", *_peak_and_end(found[name]))
    for name in safe:
        # The paper's bank that is frozen later drops once, in epoch 2, and no more.
        first = 2 if name == "bank-frozen-later" else 1
        end, start = found[name].at(), found[name].at(first)
        claims.above(f"{name}: the last epoch is above epoch {first}", end, start)
    claims.above("meda ends above direct's best epoch", found["meda"].at(), direct.best())


def pretrained(study: Study, claims: Claims) -> None:
    """Figure 2 (b): one pass on the first period, then 32 epochs on the second."""
    shown = (1, 2, 4, 8, 16, 32)
    header(f"Figure 2 (b), {study.networks[0]}", "Seeds", *map(str, shown))
    for name in ("bank-pretrained", "bank-pretrained-frozen"):
        curves = study.curves({"schedule": name}, shown[-1], lead_in=1)
        row(name, len(curves.by_seed), *map(curves.at, shown))
        claims.above(f"{name}: the last epoch is below the best", *_peak_and_end(curves))


def _peak_and_end(curves: Curves) -> tuple[Figure, Figure]:
    return curves.best(), curves.at()


def rivals(study: Study, claims: Claims) -> None:
    """Figure 7, and the two cures that the paper names without a figure."""
    sizes = study.data.hash_sizes
    cures = {
        **{f"{size:,} hash buckets": {"vocabulary.hash_buckets": size} for size in sizes},
        "IDs seen under 10 times dropped": {"vocabulary.min_count": 10},
        "Dropout 0.5": {"network.dropout": 0.5},
        "Batch norm": {"network.batch_norm": True},
        **{f"L2 {each:g}": {"embeddings.lazy_l2": each} for each in STRENGTHS},
        **{f"Mini-batch aware L2 {each:g}": {"embeddings.batch_l2": each} for each in STRENGTHS},
    }
    recipes = {"MEDA": MEDA, "Direct": DIRECT} | {name: DIRECT | c for name, c in cures.items()}
    found = study.by_epoch("Figure 7", recipes, 4)
    for name in cures:
        claims.above(f"MEDA ends above the best of: {name}", found["MEDA"].at(), found[name].best())


def initialisers(study: Study, claims: Claims) -> None:
    """Appendix A.3's initialisers, and A.4's partial reset."""

    def drawn(kind: str, scale: float) -> dict:
        return MEDA | {"embeddings.init": kind, "embeddings.init_scale": scale}

    recipes = {
        "Glorot": MEDA,
        "Uniform 0.01": drawn("uniform", 0.01),
        **{f"Normal {scale:g}": drawn("normal", scale) for scale in (0.01, 0.1, 1)},
        "Ones": MEDA | {"embeddings.init": "ones"},
        "Glorot, half of each row kept": MEDA | {"reset.keep": 0.5},
    }
    ends = {name: each.at() for name, each in study.by_epoch("MEDA from", recipes, 3).items()}
    for better, worse in (
        ("Normal 0.01", "Normal 0.1"),
        ("Normal 0.1", "Normal 1"),
        ("Glorot", "Ones"),
        ("Normal 1", "Ones"),
    ):
        claims.above(f"{better} beats {worse}", ends[better], ends[worse])


def banks(study: Study, claims: Claims) -> None:
    """Appendix A.3's variants of incremental MEDA. One bank is one epoch in time order."""
    variants = {
        f"4 banks, then {rule}": incremental(4, select=f"all/{rule}")
        for rule in ("reversed", "odd", "even")
    }
    recipes = {"1 bank": incremental(1)} | {f"{k} banks": incremental(k) for k in (2, 4, 8)}
    header(f"Incremental MEDA, {study.networks[0]}", "Seeds", "Test AUC")
    ends = {}
    for name, recipe in (recipes | variants).items():
        ends[name] = study.curves(recipe).at()
        row(name, len(ends[name].values), ends[name])
    for name in list(ends)[1:]:
        claims.above(f"{name} beat 1 bank", ends[name], ends["1 bank"])
    for name in variants:
        claims.above(f"4 banks in order beat {name}", ends["4 banks"], ends[name])
