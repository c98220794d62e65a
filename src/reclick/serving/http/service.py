"""What the routes do, apart from HTTP."""

from collections.abc import Callable, Sequence

import numpy as np

from reclick.api.requests import Answer, Scorer
from reclick.data import Records
from reclick.journal import open_journal
from reclick.model import folder
from reclick.serving.http import bodies
from reclick.serving.http.bodies import (
    EventsReply,
    ModelState,
    PredictReply,
    Ranked,
    RankReply,
    Recommended,
    RecommendReply,
)
from reclick.serving.http.experiment import Arm, Experiment
from reclick.serving.http.intake import Intake
from reclick.serving.http.live import LiveModel, Served
from reclick.serving.http.settings import ServerSettings
from reclick.serving.http.turns import Turns

Watcher = Callable[[Arm, Served, Answer], None]


class Service:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        split = settings.share, settings.salt, settings.split_by
        self.experiment = Experiment(*split) if settings.treatment else None
        self.turns = Turns()
        pause = self.turns.give_way
        folder.current_version(settings.model.expanduser())
        self.journal = journal = open_journal(settings.journal, create=True)
        self.models: dict[Arm, LiveModel] = {
            "control": LiveModel(settings.model, settings, self._check_control, journal, pause)
        }
        if other := settings.treatment:
            self.models["treatment"] = LiveModel(other, settings, lambda _: None, journal, pause)
        self.intake = Intake(journal, self.models, self.experiment, pause)
        self.intake.follow()

    def _check_control(self, scorer: Scorer) -> None:
        if self.experiment:
            self.experiment.column(scorer.encoder.schema)

    def served(self) -> dict[Arm, Served]:
        return {arm: model.served for arm, model in self.models.items()}

    def states(self) -> dict[Arm, ModelState]:
        return {
            arm: ModelState(
                version=served.version,
                score_kind=served.scorer.score_kind,
                stale=self.models[arm].problem is not None,
            )
            for arm, served in self.served().items()
        }

    def predict(self, body: bytes, watch: Watcher) -> PredictReply:
        request = bodies.parse(bodies.PredictRequest, body, self.settings.max_rows)
        rows, served = Records.of("rows", request.rows), self.served()
        arms, scores, answers = self._arms(rows, served), np.empty(len(rows)), {}
        for arm in dict.fromkeys(arms):
            own = [at for at, each in enumerate(arms) if each == arm]
            scorer = served[arm].scorer
            answers[arm] = scorer.predict(rows.take(own), self._events(request.events, scorer))
            scores[own] = answers[arm].scores
        for arm, answer in answers.items():
            watch(arm, served[arm], answer)
        only: Arm | None = None if len(answers) > 1 else next(iter(arms), "control")
        version = only and served[only].version
        reply = PredictReply(scores=scores.tolist(), version=version)
        if names := dict.fromkeys(
            name for each in served.values() for name in each.scorer.outcomes
        ):
            outcomes = {name: np.full(len(rows), None) for name in names}
            for arm, answer in answers.items():
                for name, each in answer.outcomes.items():
                    outcomes[name][np.array(arms) == arm] = each
            reply.outcomes = {name: each.tolist() for name, each in outcomes.items()}
        if self.experiment:
            reply.arm, reply.arms = only, arms
            reply.versions = {arm: each.version for arm, each in served.items()}
        return reply

    def rank(self, body: bytes, watch: Watcher) -> RankReply:
        request = bodies.parse(bodies.RankRequest, body, self.settings.max_rows)
        served = self.served()
        (arm,) = self._arms(Records.one("context", request.context), served)
        scorer, version = served[arm].scorer, served[arm].version
        events = self._events(request.events, scorer)
        answer = scorer.rank(request.context, request.candidates, events, request.order_by)
        watch(arm, served[arm], answer)
        top = scorer.top(request.candidates, answer, request.k)
        items = [Ranked(index=i, item=t, score=s) for i, t, s in zip(*top.values(), strict=True)]
        for item in items if answer.outcomes else ():
            item.outcomes = {
                name: float(each[item.index]) for name, each in answer.outcomes.items()
            }
        _add_reasons(items, top["index"], scorer, answer, request)
        reply = RankReply(items=items, version=version)
        return reply.model_copy(update={"arm": arm}) if self.experiment else reply

    def recommend(self, body: bytes, watch: Watcher) -> RecommendReply:
        request = bodies.parse(bodies.RecommendRequest, body, self.settings.max_rows)
        served = self.served()
        (arm,) = self._arms(Records.one("context", request.context), served)
        scorer, version = served[arm].scorer, served[arm].version
        events = self._events(request.events, scorer)
        top, answer = scorer.recommend(
            request.context, request.k, request.items, request.repeats, events, request.order_by
        )
        watch(arm, served[arm], answer)
        items = [
            Recommended(item=item, rank=rank, score=float(answer.scores[place]))
            for rank, (item, place) in enumerate(top, 1)
        ]
        _add_reasons(items, [place for _, place in top], scorer, answer, request)
        reply = RecommendReply(items=items, version=version)
        return reply.model_copy(update={"arm": arm}) if self.experiment else reply

    def events(self, body: bytes) -> EventsReply:
        request = bodies.parse(bodies.EventsRequest, body, self.settings.max_rows)
        return self.intake.keep(request.events)

    def _arms(self, records: Records, served: dict[Arm, Served]) -> list[Arm]:
        if not self.experiment:
            return ["control"] * len(records)
        return self.experiment.arms(records, served["control"].scorer.encoder.schema)

    def _events(
        self, events: list[dict[str, object]] | None, scorer: Scorer
    ) -> list[dict[str, object]] | None:
        """A client cannot know its user's arm, so it may send events that only the other reads."""
        return None if self.experiment and not scorer.encoder.schema.reads_events else events


def _add_reasons(
    items: Sequence[Ranked | Recommended], places: Sequence[int], scorer: Scorer, answer: Answer,
    request: bodies.RankRequest | bodies.RecommendRequest,
) -> None:  # fmt: skip
    if request.reasons:
        found = scorer.reasons(answer, places, request.reasons, request.order_by)
        for item, reasons in zip(items, found, strict=True):
            item.reasons = [bodies.Reason(**each) for each in reasons]
