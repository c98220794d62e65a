"""All the settings that say how data becomes samples."""

from reclick.config import Config
from reclick.data.batches.negatives import NegativeSettings
from reclick.data.io.settings import ReadSettings
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.outcomes import OutcomeSettings
from reclick.data.schema.roles import ColumnSettings
from reclick.data.schema.text_settings import TextSettings
from reclick.data.state.encoder import EncodingSettings
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.split import SplitSettings


class DataSettings(Config):
    read: ReadSettings = ReadSettings()
    columns: ColumnSettings = ColumnSettings()
    outcomes: OutcomeSettings = OutcomeSettings()
    split: SplitSettings = SplitSettings()
    history: HistorySettings = HistorySettings()
    text: TextSettings = TextSettings()
    negatives: NegativeSettings = NegativeSettings()
    encoding: EncodingSettings = EncodingSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    signals: bool = True
    """Whether the model also gets counts, rates, recencies and neighbours from the log."""
    carry: bool = True
    """Whether a saved model holds its events and joined tables, so that `user,item` will do."""

    @property
    def has_signals(self) -> bool:
        """They are read from rows that the model holds, so a model that carries none has none."""
        return self.signals and self.carry
