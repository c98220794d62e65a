"""How every Numba kernel is compiled."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from reclick.digest import source_digest

_log = logging.getLogger("reclick.jit")

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _ForLinking(Compiler):  # type: ignore[misc]
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.state.library = _LinkedCode(self.state.targetctx.codegen(), "helper")


class _LinkedCode(JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, which only the kernel that links it optimises and turns into machine code.

    Numba would do both for the helper too, and again for each helper on the way to the kernel.
    """

    def _optimize_final_module(self) -> None:
        self._for_linking = self._final_module.clone()
        for own in self._final_module.functions:
            if not own.is_declaration:
                if own.linkage.name == "external":
                    self._for_linking.get_function(own.name).linkage = "linkonce_odr"
                own.linkage = "available_externally"

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._for_linking


# Serial: Numba's thread pools change PyTorch's thread count and do not survive a fork.
# No "nnan" or "ninf": a diverging run must stay visibly non-finite.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}
_HELPER = _OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _ForLinking,
}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, and cache it on disk where some folder is writable."""
    # Numba's cache misses an edit to a callee or a constant in another file. It is keyed by the
    # function's name, so the name carries a digest of all that the function's module imports.
    function.__qualname__ += f"_{source_digest(function.__module__)[:8]}"
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        dispatcher = numba.njit(**_OPTIONS)(function)
    # NUMBA_DISABLE_JIT gives the function itself back.
    if dispatcher is not function:
        dispatcher._cache = _OptionalCache(dispatcher._cache, function.__name__)
    return cast(_Function, dispatcher)


def helper(function: _Function) -> _Function:
    """A function that only kernels call. It needs no wrapper for Python, and no cache."""
    return cast(_Function, _once_a_type(numba.njit(**_HELPER)(function)))


def inlined(function: _Function) -> _Function:
    """A helper for inner loops, whose vectors must stay in their registers."""
    return cast(_Function, _once_a_type(numba.njit(forceinline=True, **_HELPER)(function)))


def _once_a_type(dispatcher: Any) -> Any:
    """Numba would compile it again for each constant that a caller passes."""
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: typed(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return dispatcher


class _OptionalCache:
    """A cache only saves time, so one that is full or damaged counts as empty."""

    def __init__(self, cache: Any, name: str) -> None:
        self._cache, self._name = cache, name
        if hasattr(cache, "_cache_file"):
            cache._cache_file = _CheckedEntries(cache._cache_file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first sets up the whole compiler, which takes half a second.
            rtsys.initialize(context)
            found = self._cache._load_overload(signature, context)
        except Exception:
            found = None
            # Numba cannot add to a damaged index, so it gets an empty one.
            with suppress(OSError):
                self._cache.flush()
        if found is None:
            _log.info("Compiling %s.", self._name)
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            self._cache.save_overload(signature, compiled)


class _CheckedEntries:
    """Entries carry their key and a checksum, since wrong machine code would crash the process.

    Numba writes its index first, so on a full disk the index can name another entry's file.
    """

    def __init__(self, entries: Any) -> None:
        self._entries = entries

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entries, name)

    def save(self, key: Any, data: Any) -> None:
        packed = dumps((key, data))
        self._entries.save(key, (zlib.crc32(packed), packed))

    def load(self, key: Any) -> Any:
        entry = self._entries.load(key)
        if entry is None or entry[0] != zlib.crc32(entry[1]):
            return None
        stored_key, data = pickle.loads(entry[1])
        return data if stored_key == key else None
