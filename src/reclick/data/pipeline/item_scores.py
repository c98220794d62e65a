"""The simplest score for a row: how its item has done until then. It is read from the signals."""

from dataclasses import replace

import numpy as np

from reclick import arrays
from reclick.arrays import Array
from reclick.data.batches.samples import Samples
from reclick.data.features.base import Query
from reclick.data.features.signals import Signals
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.signals.segment import ITEM
from reclick.data.store.columns import IdColumn
from reclick.data.store.rows import Rows


def item_scores(pipeline: Pipeline, rows: Rows, part: int, samples: Samples) -> Array | None:
    """For each sample of `rows`, its item's running click rate, or in an event log its count.

    Both fade at the longest of the signals' half-lives. None without signals, or for values.
    """
    signals, schema = pipeline.features.get("signals"), pipeline.schema
    if not isinstance(signals, Signals) or schema.real_labels:
        return None
    query, items = Query(rows, part), samples.rows
    if samples.items is not None and samples.catalogue is not None:
        ids = IdColumn.of_keys(samples.catalogue.to_series())
        candidates = Rows.of_columns(schema, {pipeline.keys["item"]: ids}, len(ids))
        query, items = Query(rows, part, candidates, schema.item_side), samples.items
    plan = signals.plan.model_copy(
        update={"keys": ((ITEM,),), "has_neighbours": False, "has_visits": False}
    )
    reader = replace(signals, plan=plan).reader(pipeline, query)

    def scores(at: slice) -> Array:
        sums: Array = reader.sums(samples.rows[at], items[at]).counts[0].astype(float)
        shown, clicked = sums[0], sums[plan.decay.scales]
        # One click's worth of the usual rate is added, so that a new item starts there.
        return np.asarray(shown if schema.events else (clicked + 1) / (shown + 1 / plan.hit_rate))

    return arrays.computed(len(samples), scores, 4 * plan.decay.width)
