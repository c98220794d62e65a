"""The routes."""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from reclick.data import FieldError
from reclick.journal import JournalError
from reclick.serving.http import bodies, openapi
from reclick.serving.http.bodies import Body, Problem, Readiness, TooLargeError
from reclick.serving.http.feed import log
from reclick.serving.http.metrics import Metrics
from reclick.serving.http.service import Service, Watcher

SECONDS_FOR_A_BODY = 30.0
_CLIENT_LEFT = 499
"""As nginx logs it. Only the metrics see this status."""

_PROBLEMS = {
    401: "The bearer token is missing or wrong.",
    408: "The body took too long to arrive.",
    413: "The body or one of its lists is past a limit.",
    422: "A field cannot be used.",
    503: "The queue is full.",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

_Work = Callable[[bytes, Watcher], Body]
_Handler = Callable[[Request], Awaitable[Response]]


class Routes:
    """One thread scores, and the event loop stays free to take, refuse and count requests."""

    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self.is_draining, self._queued, self._batches = False, 0, 0
        self.worker = ThreadPoolExecutor(1, "reclick-scoring")
        self.keeper = ThreadPoolExecutor(1, "reclick-events")
        self._metrics = Metrics(service, lambda: self._queued)

    def app(self) -> FastAPI:
        app = FastAPIOffline(
            title="reclick",
            version=metadata.version("reclick"),
            description="Scores, rankings and recommendations from a trained model.",
            # ReDoc fetches its logo from another host.
            redoc_url=None,
            swagger_ui_parameters={"validatorUrl": None},
        )
        problems: dict[int | str, dict[str, Any]] = {
            status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()
        }
        for path, handler, request, reply in (
            ("/predict", self.predict, "PredictRequest", bodies.PredictReply),
            ("/rank", self.rank, "RankRequest", bodies.RankReply),
            ("/recommend", self.recommend, "RecommendRequest", bodies.RecommendReply),
            ("/events", self.events, "EventsRequest", bodies.EventsReply),
        ):
            content = {"application/json": {"schema": openapi.reference(request)}}
            extra = {"requestBody": {"required": True, "content": content}}
            app.post(path, response_model=reply, responses=problems, openapi_extra=extra)(handler)
        app.get("/health")(self.health)
        stopping = {"model": Readiness, "description": "The server is about to stop."}
        app.get("/ready", response_model=Readiness, responses={503: stopping})(self.ready)
        plain: dict[int | str, Any] = {200: {"content": {"text/plain": {}}}, 401: problems[401]}
        app.get("/metrics", response_class=Response, responses=plain)(self.metrics)
        app.openapi = lambda: openapi.document(app, self._service)  # type: ignore[method-assign]
        return app

    async def predict(self, request: Request) -> Response:
        """Score rows."""
        return await self._answer("/predict", request, partial(self._scored, self._service.predict))

    async def rank(self, request: Request) -> Response:
        """Give the best of one user's candidates."""
        return await self._answer("/rank", request, partial(self._scored, self._service.rank))

    async def recommend(self, request: Request) -> Response:
        """Give one user's best items of the whole catalogue."""
        return await self._answer(
            "/recommend", request, partial(self._scored, self._service.recommend)
        )

    async def events(self, request: Request) -> Response:
        """Take impressions, clicks and new items. They count for every later request."""
        return await self._answer("/events", request, self._taken)

    async def health(self) -> dict[str, str]:
        """Whether the process answers."""
        return {"status": "ok"}

    async def ready(self) -> Response:
        """Whether to send it requests, and which versions it serves."""
        models, journal = self._service.states(), self._service.intake.state
        state = Readiness(ready=not self.is_draining, models=models, journal=journal)
        return _reply(state, 200 if state.ready else 503)

    async def metrics(self, request: Request) -> Response:
        """Latency, scores, unseen IDs and versions, for Prometheus."""
        return self._unauthorised(request) or Response(
            generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST
        )

    async def _answer(self, route: str, request: Request, handle: _Handler) -> Response:
        began = time.perf_counter()
        try:
            response = self._unauthorised(request) or await handle(request)
        except FieldError as error:
            status = 413 if isinstance(error, TooLargeError) else 422
            response = _reply(Problem(detail=str(error), field=error.field), status)
        except JournalError as error:
            response = _reply(Problem(detail=f"{error} Send the batch again later."), 503)
        except TimeoutError:
            response = _refusal(408)
        except ClientDisconnect:
            response = Response(status_code=_CLIENT_LEFT)
        except Exception:
            log.exception("%s failed.", route)
            response = _reply(Problem(detail="reclick failed. Its log says why."), 500)
        self._metrics.answered(route, response.status_code, time.perf_counter() - began)
        return response

    async def _taken(self, request: Request) -> Response:
        """Batches are kept one by one, and those that wait are then taken in together."""
        body, loop = await self._body(request), asyncio.get_running_loop()
        if self._batches >= self._settings.max_queue:
            return _refusal(503)
        self._batches += 1
        try:
            reply = await loop.run_in_executor(self.keeper, self._service.events, body)
            await loop.run_in_executor(self.keeper, self._service.intake.follow)
        finally:
            self._batches -= 1
        return _reply(reply)

    def _score(self, work: _Work, body: bytes) -> Response:
        with self._service.turns.scoring():
            return _reply(work(body, self._metrics.scored))

    async def _scored(self, work: _Work, request: Request) -> Response:
        body = await self._body(request)
        if self._queued >= self._settings.max_queue:
            return _refusal(503)
        job = self.worker.submit(self._score, work, body)
        # Once the body is read, the only message left is that the client has gone.
        scored, left = asyncio.wrap_future(job), asyncio.ensure_future(request.receive())
        self._queued += 1
        try:
            await asyncio.wait((scored, left), return_when=asyncio.FIRST_COMPLETED)
            # This fails for a job that has begun, which keeps its place in the queue to its end.
            if job.cancel():
                raise ClientDisconnect
            return await scored
        finally:
            scored.cancel()
            left.cancel()
            self._queued -= 1

    async def _body(self, request: Request) -> bytes:
        """No more than the limit is ever held, whatever length was announced."""
        most, body = self._settings.max_bytes, bytearray()
        size = int(request.headers.get("content-length", 0))
        async with asyncio.timeout(SECONDS_FOR_A_BODY):
            if size <= most:
                async for piece in request.stream():
                    body += piece
                    if len(body) > most:
                        break
        if max(size, len(body)) > most:
            raise TooLargeError(
                "body", f"has more than {most:,} bytes. Send less at a time, or raise --max-bytes."
            )
        return bytes(body)

    def _unauthorised(self, request: Request) -> Response | None:
        """The refusal, if the request lacks the token."""
        if self._settings.token is None:
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        token = self._settings.token.encode(errors="surrogateescape")
        is_known = hmac.compare_digest(given.strip(" ").encode("latin-1"), token)
        return None if is_known and scheme.lower() == "bearer" else _refusal(401)


def _reply(body: Body, status: int = 200) -> Response:
    content = body.model_dump_json(exclude_unset=True)
    return Response(content, status, _HEADERS.get(status), "application/json")


def _refusal(status: int) -> Response:
    return _reply(Problem(detail=_PROBLEMS[status]), status)
