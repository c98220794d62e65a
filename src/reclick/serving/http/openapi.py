"""The OpenAPI document, with the columns of the versions that are served.

Descriptions are shown as Markdown, so a column's name stands only as a key. The document is open to
all, so it holds no ID of the model's.
"""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from reclick.data import ENTITIES, OF_THE_CONTEXT, Column, Role, event_columns
from reclick.serving.http.bodies import (
    Body,
    EventsRequest,
    PredictRequest,
    RankRequest,
    RecommendRequest,
)
from reclick.serving.http.intake import EVENT_ID
from reclick.serving.http.service import Service

Json = dict[str, Any]

_ID = ["string", "number", "boolean", "null"]
_NUMBER = ["number", "string", "null"]
_LABEL = {"type": _ID, "description": "As in the training log."}
_EVENT_ID = {"type": ["string", "integer", "null"], "description": "A repeated event counts once."}
_EXAMPLES = {"number": 1.0, "list": ["1", "2"], "vector": None}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def document(app: FastAPI, service: Service) -> Json:
    made = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    made["components"]["schemas"] |= _Requests(service).schemas()
    if service.settings.token:
        made["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        for path in ("/predict", "/rank", "/recommend", "/events", "/metrics"):
            for operation in made["paths"][path].values():
                operation["security"] = [{"bearer": []}]
    return made


class _Requests:
    """In an A/B test, a request has to suit both models."""

    def __init__(self, service: Service) -> None:
        self._settings = service.settings
        self._scorers = [each.scorer for each in service.served().values()]
        encoders = [scorer.encoder for scorer in self._scorers]
        self._columns = {c.name: c for encoder in reversed(encoders) for c in encoder.columns}
        self._required = [name for encoder in encoders for name in encoder.required]
        self._item = encoders[0].schema.name_of("item")
        if service.experiment:
            splitting = service.experiment.column(encoders[0].schema)
            self._columns.setdefault(splitting.name, splitting)
            self._required.append(splitting.name)

    def schemas(self) -> dict[str, Json]:
        columns, item = self._columns.values(), self._item
        row = {name: _EXAMPLES.get(self._columns[name].role, "1") for name in self._required}
        context = {name: value for name, value in row.items() if name != item}
        predict = self._request(PredictRequest, ENTITIES, {"rows": [row]})
        candidates: list[object] = ["1", "2"] if item else [{}]
        example = {"context": context, "candidates": candidates, "k": 10}
        rank = self._request(RankRequest, ["item"], example)
        candidate = [reference("Candidate"), *[{"type": ["string", "integer"]}] * bool(item)]
        predict["properties"]["rows"] |= self._list_of(reference("Row"))
        rank["properties"]["candidates"] |= self._list_of({"anyOf": candidate})
        rank["properties"]["context"] |= reference("Context")
        return {
            "PredictRequest": predict,
            "RankRequest": rank,
            "RecommendRequest": self._recommend(context),
            "EventsRequest": self._events(row),
            "Row": self._record(columns, self._required),
            "Context": self._record(columns),
            "Candidate": self._record(c for c in columns if c.role not in OF_THE_CONTEXT),
        }

    def _events(self, row: Json) -> Json:
        schema, request = self._scorers[0].encoder.schema, EventsRequest.model_json_schema()
        event = self._record(self._columns.values())
        labels = {c.name: _LABEL for c in schema.columns if c.role in ("label", "outcome")}
        event["properties"] |= labels | {EVENT_ID: _EVENT_ID}
        request["properties"]["events"] |= self._list_of(event)
        return request | {"examples": [{"events": [row | dict.fromkeys(schema.labels, 0)]}]}

    def _recommend(self, context: Json) -> Json:
        schema = self._scorers[0].encoder.schema
        columns = [
            column for column in self._columns.values() if column.name not in schema.item_side
        ]
        example = {name: value for name, value in context.items() if name not in schema.item_side}
        request = self._request(RecommendRequest, ["item"], {"context": example, "k": 10})
        fields = request["properties"]
        fields["context"] |= self._record(columns, filter(None, [schema.name_of("user")]))
        fields["k"]["maximum"] = self._settings.max_rows
        del fields["items"]["anyOf"], fields["items"]["default"]
        fields["items"] |= self._list_of({"type": ["string", "integer"]})
        return request

    def _request(self, kind: type[Body], keys: Iterable[Role], example: Json) -> Json:
        """With `events`, which each need the `keys`, only if a model reads them."""
        request = kind.model_json_schema()
        description = request["properties"].pop("events")["description"]
        if schema := next(
            (s.encoder.schema for s in self._scorers if s.encoder.schema.reads_events), None
        ):
            event = self._record(event_columns(schema), [str(schema.name_of(key)) for key in keys])
            request["properties"]["events"] = self._list_of(event) | {"description": description}
        if any(scorer.needs_events for scorer in self._scorers):
            request["required"].append("events")
            example = example | {"events": []}
        return request | {"examples": [example]}

    def _list_of(self, items: Json) -> Json:
        return {"type": "array", "items": items, "maxItems": self._settings.max_rows}

    def _record(self, columns: Iterable[Column], required: Iterable[str] = ()) -> Json:
        properties = {column.name: _value(column, self._settings.max_list) for column in columns}
        return {"type": "object", "properties": properties, "required": [*dict.fromkeys(required)]}


def _value(column: Column, longest: int) -> Json:
    stored = f" If it is null or left out, the {column.describes}'s stored value counts."
    shapes: dict[str, tuple[str, Json]] = {
        "number": ("A number.", {"type": _NUMBER}),
        "time": ("Unix seconds or milliseconds, or ISO 8601.", {"type": _NUMBER}),
        "ignored": ("The time of day, as in 18:30:00.", {"type": ["string", "null"]}),
        "text": ("Free text.", {"type": _ID}),
        "group": ("The rows of one group share its earliest time.", {"type": _ID}),
        "list": (
            "IDs, oldest first." if column.history_of else "IDs.",
            {"type": ["array", "string", "null"], "items": {"type": _ID}, "maxItems": longest},
        ),
        "vector": (
            f"{column.width} numbers.",
            {
                "type": ["array", "string", "null"],
                "items": {"type": _NUMBER},
                "maxItems": column.width,
            },
        ),
    }
    text, shape = shapes.get(column.role, ("An ID.", {"type": _ID}))
    return shape | {"description": text + stored * (column.describes is not None)}
