"""A journal in a Redis stream, which any number of servers follow."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from reclick.errors import InputError, first_line
from reclick.journal.base import SECONDS_HELD, Entry, Event, Journal, JournalError, Page

_STREAM, _STATE, _IDS, _HOLDS = _KEYS = [
    f"{{reclick}}:{name}" for name in ("events", "state", "ids", "holds")
]
# A script runs as one step, so a batch is never half there. Lua's own text of a number is rounded.
_APPEND = """
redis.call('HSETNX', KEYS[2], 'identity', ARGV[1])
local head, now = redis.call('HGET', KEYS[2], 'head') or '0', redis.call('TIME')
local position = string.format('%.0f', math.max(head + (#ARGV - 1) / 2, now[1] * 1e6 + now[2]))
local kept = {}
for at = 2, #ARGV, 2 do
  if ARGV[at] == '' or redis.call('ZADD', KEYS[3], 'NX', position, ARGV[at]) == 1 then
    kept[#kept + 1] = ARGV[at + 1]
  end
end
if #kept > 0 then
  local events = '[' .. table.concat(kept, ',') .. ']'
  redis.call('XADD', KEYS[1], position .. '-0', 'previous', head, 'events', events)
  redis.call('HSET', KEYS[2], 'head', position)
end
return #kept
"""


class RedisJournal(Journal):
    kind = "redis"

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            # A retry could append a batch twice.
            self._client: Any = redis.Redis.from_url(
                address, socket_timeout=5, socket_connect_timeout=1, retry=Retry(NoBackoff(), 0)
            )
        except ValueError:
            raise InputError(
                "--journal is no Redis address. Write it as redis://HOST:6379/0, with any signs "
                "in a password percent-encoded."
            ) from None

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        try:
            yield self._client
        except redis.RedisError as error:
            problem = f"The journal {self.name} cannot be used ({first_line(error)})."
            raise JournalError(problem) from error

    def append(self, events: Sequence[Event]) -> int:
        pairs = (each for event in events for each in (event.id, event.text))
        with self._talking() as client:
            return int(client.eval(_APPEND, len(_KEYS), *_KEYS, uuid.uuid4().hex, *pairs))

    def read(self, after: int, most: int) -> Page:
        with self._talking() as client, client.pipeline() as together:
            together.hgetall(_STATE).xrange(_STREAM, f"{after + 1}-0", count=max(most, 1))
            state, found = together.execute()
        entries = [
            Entry(int(name.partition(b"-")[0]), int(fields[b"previous"]), fields[b"events"])
            for name, fields in found[:most]
        ]
        head, trimmed = (int(state.get(name, 0)) for name in (b"head", b"trimmed"))
        return Page(state.get(b"identity", b"").decode(), head, trimmed, entries)

    def hold(self, reader: str, position: int) -> None:
        with self._talking() as client:
            client.hset(_HOLDS, reader, f"{position} {int(time.time())}")

    def trim(self) -> None:
        with self._talking() as client, client.pipeline() as together:
            holds = (map(int, each.split()) for each in client.hvals(_HOLDS))
            end = min((at for at, seen in holds if seen > time.time() - SECONDS_HELD), default=0)
            if end > int(client.hget(_STATE, "trimmed") or 0):
                together.xtrim(_STREAM, minid=f"{end + 1}-0", approximate=False)
                together.zremrangebyscore(_IDS, 0, end).hset(_STATE, "trimmed", end).execute()

    def close(self) -> None:
        self._client.close()

    def warning(self) -> str | None:
        with suppress(redis.RedisError):
            if not self._client.info("persistence").get("aof_enabled", 1):
                return (
                    f"{self.name} has no append-only file, so its restart loses events. "
                    "Set appendonly yes and appendfsync always."
                )
        return None
