"""The errors and warnings that reclick raises."""

import difflib
from collections.abc import Iterable

_MOST_CHOICES_SHOWN = 20


class ReclickError(Exception):
    """Something that the user can mend. The message names the cause and the fix."""


class InputError(ReclickError, ValueError):
    """A file, column, value, setting or model folder cannot be used as given."""


class NoRowsError(InputError):
    """A file or a frame is empty."""


class AlreadyTrainedError(InputError):
    """An update was given data that the model has been trained on."""

    def __init__(self, message: str, wholly: bool = False) -> None:
        super().__init__(message)
        self.wholly = wholly
        """Whether none of the data is new, as when a job that had finished is run again."""


class HeldBackError(ReclickError):
    """An update failed its gate, and changed nothing."""

    def __init__(self, failures: list[str]) -> None:
        super().__init__(failures)
        self.failures = failures
        """Each names its check, and then gives its figures."""

    def __str__(self) -> str:
        checks = " ".join(f"It failed the check of the {each}." for each in self.failures)
        return (
            f"The update is held back, and the model is as it was. {checks} "
            "Mend the data or the settings, or pass --force if the world has changed."
        )


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, which has written a checkpoint."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


class TrainingError(ReclickError, RuntimeError):
    """Training broke down, as when the loss stops being finite."""


class ExportError(ReclickError, RuntimeError):
    """A network cannot be written as ONNX, or its export does not score as it does."""


class ForkError(ReclickError, RuntimeError):
    """reclick was called in a fork of a process that had used it."""


class ReclickWarning(UserWarning):
    """The work goes on, but its result may not be what the user wants."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """One sentence that names the choice nearest to `word`, or else lists the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    shown = ", ".join(map(repr, names[:_MOST_CHOICES_SHOWN]))
    return f"The choices are {shown}{', ...' if len(names) > _MOST_CHOICES_SHOWN else '.'}"


def first_line(error: BaseException) -> str:
    """What another library's error says, short enough to quote."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return (text.strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
