"""A sentence encoder, and the vectors of the texts that it has read so far."""

import hashlib
import json
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import polars as pl

from reclick import extras
from reclick.arrays import Array
from reclick.arrays.scratch import cache_folder
from reclick.data.store.index import KeyIndex
from reclick.errors import InputError, first_line

_SUFFIXES = (".json", ".txt", ".safetensors", ".model")
_MOST_MET = 50_000
_FEWEST_TO_CACHE = 1000
_LOADED: dict[str, Any] = {}
"""By the digest of their files. Each version of a served model holds the same encoder."""
_ENCODING = threading.Lock()


@dataclass(frozen=True)
class Sentences:
    files: pl.DataFrame
    """The encoder's own, by `name` and `content`, so that a model needs nothing outside it."""
    texts: pl.Series
    vectors: Array
    _met: dict[str, Array] = field(default_factory=dict, repr=False)
    """Other texts' vectors, which are not saved."""

    @classmethod
    def fetched(cls, name: str) -> Self:
        """From the hub, or from a folder."""
        folder = Path(name).expanduser()
        encoder = _opened(str(folder) if folder.is_dir() else name, f"text.model={name}")
        with tempfile.TemporaryDirectory() as place, _without_bars():
            encoder.save(place, create_model_card=False, safe_serialization=True)
            paths = sorted(each for each in Path(place).rglob("*") if each.suffix in _SUFFIXES)
            names = [each.relative_to(place).as_posix() for each in paths]
            files = pl.DataFrame({"name": names, "content": [each.read_bytes() for each in paths]})
        width = len(encoder.encode([""])[0])
        return cls(files, pl.Series("text", [], pl.String), np.empty((0, width), np.float16))

    def knowing(self, texts: pl.Series) -> Self:
        """With the vectors of these distinct texts among those that are saved."""
        new = texts.filter(self._index.find(texts) < 0).alias("text")
        if not len(new):
            return self
        vectors = np.concatenate([self.vectors, self._with_cache(new)])
        return replace(self, texts=pl.concat([self.texts, new]), vectors=vectors, _met={})

    def of(self, texts: pl.Series) -> Array:
        """A row for each of some distinct texts."""
        places = self._index.find(texts := texts.cast(pl.String))
        found = np.empty((len(texts), self.vectors.shape[1]), np.float16)
        found[places >= 0] = self.vectors[places[places >= 0]]
        if others := texts.filter(places < 0).to_list():
            met = {text: vector for text in others if (vector := self._met.get(text)) is not None}
            if new := [text for text in others if text not in met]:
                met |= zip(new, self._encoded(new), strict=True)
                if len(self._met) > _MOST_MET:
                    self._met.clear()
                self._met.update(met)
            found[places < 0] = [met[text] for text in others]
        return found

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.texts)

    @cached_property
    def _digest(self) -> str:
        state = hashlib.sha256()
        for name, content in self.files.iter_rows():
            state.update(name.encode() + hashlib.sha256(content).digest())
        return state.hexdigest()

    def _with_cache(self, texts: pl.Series) -> Array:
        """Runs that differ in other settings have the same texts."""
        if len(texts) < _FEWEST_TO_CACHE or (folder := cache_folder()) is None:
            return self._encoded(texts.to_list())
        key = hashlib.sha256(json.dumps([self._digest, texts.to_list()]).encode()).hexdigest()
        path, draft = folder / f"{key[:32]}.vectors", folder / f"{uuid.uuid4().hex}.draft"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        vectors = self._encoded(texts.to_list())
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with draft.open("wb") as file:
                np.save(file, vectors)
            draft.replace(path)
        return vectors

    def _encoded(self, texts: list[str]) -> Array:
        # A tokenizer cannot be used by two threads at once.
        with _ENCODING:
            if self._digest not in _LOADED:
                _LOADED[self._digest] = self._unpacked()
            found = _LOADED[self._digest].encode(
                texts, normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(found, np.float16)

    def _unpacked(self) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as place:
            for name, content in self.files.iter_rows():
                path = Path(place, *PurePosixPath(name).parts).resolve()
                if path.suffix not in _SUFFIXES or not path.is_relative_to(Path(place).resolve()):
                    raise InputError(f"The model's text encoder holds {name!r}. Train it again.")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return _opened(place, "The model's text encoder", local_files_only=True)


def _opened(place: str, what: str, local_files_only: bool = False) -> Any:
    extras.require("text", by="Encoding text with text.model")
    from sentence_transformers import SentenceTransformer

    try:
        with _without_bars():
            return SentenceTransformer(
                place, device="cpu", trust_remote_code=False, local_files_only=local_files_only
            )
    except Exception as error:  # The hub's and the loaders' errors share no base.
        raise InputError(
            f"{what} cannot be loaded ({first_line(error)}). Give the name or the folder of a "
            "sentence encoder that needs no code of its own, such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        ) from error


@contextmanager
def _without_bars() -> Iterator[None]:
    """They would break into reclick's own display. The caller's choice comes back afterwards."""
    from transformers.utils import logging

    were_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_on:
            logging.enable_progress_bar()
