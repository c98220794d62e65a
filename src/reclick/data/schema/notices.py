"""What reclick has to tell the user about a run."""

from dataclasses import dataclass, field


@dataclass
class Notices:
    notes: list[str] = field(default_factory=list)
    """Choices made on the user's behalf."""
    warnings: list[str] = field(default_factory=list)
    """Signs that the result may not be what the user wants."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def extend(self, others: "Notices") -> None:
        for text in others.notes:
            self.note(text)
        for text in others.warnings:
            self.warn(text)
