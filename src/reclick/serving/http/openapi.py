"""The OpenAPI document, with the columns of the versions that are served.

Descriptions are shown as Markdown, so a column's name stands only as a key. The document is open to
all, so it holds no ID of the model's.
"""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from reclick.data.requests import RequestEncoder
from reclick.data.requests.encoding import OF_THE_CONTEXT
from reclick.data.requests.histories import event_columns
from reclick.data.schema import ENTITIES, Column
from reclick.serving.http.bodies import PredictRequest, RankRequest
from reclick.serving.http.service import Service

Json = dict[str, Any]

_ID = ["string", "number", "boolean", "null"]
_NUMBER = ["number", "string", "null"]
_EXAMPLES = {"number": 1.0, "list": ["1", "2"], "vector": None}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def document(app: FastAPI, service: Service) -> Json:
    made = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    settings, served = service.settings, service.served()
    encoders = [each.scorer.encoder for each in served.values()]
    columns = {c.name: c for encoder in reversed(encoders) for c in encoder.columns}
    required = [name for encoder in encoders for name in encoder.required]
    control = encoders[0].schema
    if service.experiment:
        splitting = service.experiment.column(control)
        columns.setdefault(splitting.name, splitting)
        required.append(splitting.name)
    item, most = control.name_of("item"), {"maxItems": settings.max_rows}

    def record(names: dict[str, Column], needed: list[str]) -> Json:
        properties = {name: _value(column, settings.max_list) for name, column in names.items()}
        return {"type": "object", "properties": properties, "required": [*dict.fromkeys(needed)]}

    varying = {n: c for n, c in columns.items() if c.role not in OF_THE_CONTEXT}
    schemas = {"Row": record(columns, required), "Context": record(columns, [])}
    schemas["Candidate"] = record(varying, [])
    predict, rank = PredictRequest.model_json_schema(), RankRequest.model_json_schema()
    predict["properties"]["rows"] |= most | {"items": reference("Row")}
    bare = [{"type": ["string", "integer"]}] if item else []
    rank["properties"]["candidates"] |= most | {"items": {"anyOf": [reference("Candidate"), *bare]}}
    rank["properties"]["context"] = reference("Context")
    with_events = [encoder for encoder in encoders if encoder.schema.built]
    for request, needed in ((predict, ENTITIES), (rank, ("item",))):
        events = request["properties"].pop("events")
        for encoder in with_events[:1]:
            keys = [str(encoder.schema.name_of(entity)) for entity in needed]
            items = record(_of_events(encoder), keys)
            described = {"description": events["description"], "type": "array", "items": items}
            request["properties"]["events"] = described | most
    row = {name: _EXAMPLES.get(columns[name].role, "1") for name in required}
    context = {name: value for name, value in row.items() if name != item}
    empty: Json = (
        {}
        if all(each.scorer.has_events for each in served.values()) or not with_events
        else {"events": []}
    )
    predict["examples"] = [{"rows": [row]} | empty]
    rank["examples"] = [
        {"context": context, "candidates": ["1", "2"] if item else [{}], "k": 10} | empty
    ]
    made["components"]["schemas"] |= schemas | {"PredictRequest": predict, "RankRequest": rank}
    if settings.token:
        made["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        for path, method in (("/predict", "post"), ("/rank", "post"), ("/metrics", "get")):
            made["paths"][path][method]["security"] = [{"bearer": []}]
    return made


def _of_events(encoder: RequestEncoder) -> dict[str, Column]:
    return {column.name: column for column in event_columns(encoder.schema)}


def _value(column: Column, longest: int) -> Json:
    stored = f" If it is null or left out, the {column.describes}'s stored value counts."
    shapes: dict[str, tuple[str, Json]] = {
        "number": ("A number.", {"type": _NUMBER}),
        "time": ("Unix seconds or milliseconds, or ISO 8601.", {"type": _NUMBER}),
        "ignored": ("The time of day, as in 18:30:00.", {"type": ["string", "null"]}),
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
