import pytest

from reclick import InputError
from reclick.settings import resolve


def test_later_layers_win_and_all_beat_the_preset():
    settings = resolve({"embeddings": {"dim": 4}, "batch_size": 7}, {"preset": "paper", "dim": 5})
    assert (settings.embeddings.dim, settings.batch_size) == (5, 7)
    assert (settings.embeddings.optimizer, settings.embeddings.rate) == ("adam", 0.001)


def test_the_preset_follows_the_network():
    dnn, deepfm = (resolve({"preset": "paper", "model": name}) for name in ("dnn", "deepfm"))
    assert (dnn.network.hidden, dnn.embeddings.dim, dnn.network.products) == ((200, 80), 16, False)
    assert (deepfm.network.hidden, deepfm.embeddings.dim) == ((32, 8), 8)


def test_text_is_read_as_the_settings_type():
    settings = resolve(
        {"network.hidden": "64,32", "negatives.redraw": "false", "history.lag": "6h"}
    )
    assert settings.network.hidden == (64, 32)
    assert (settings.negatives.redraw, settings.history.lag) == (False, 21_600)


def test_stored_settings_resolve_to_themselves():
    settings = resolve({"model": "din", "preset": "paper", "columns.history.a.b": "item"})
    assert resolve(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epocs": 3}, "no setting 'epocs'. Did you mean 'epochs'"),
        ({"hidden": 3}, "Did you mean 'network.hidden'"),
        ({"network.softmax": False}, "belongs to din"),
        ({"model": "deep-fm"}, "no model 'deep-fm'. Did you mean 'deepfm'"),
        ({"loss": "hinge"}, "no loss 'hinge'"),
        ({"epochs": 0}, "epochs cannot be 0: it should be greater than 0"),
        ({"network.hidden": "8,x"}, "network.hidden cannot be 'x'"),
        ({"schedule": "twice"}, "schedule cannot be 'twice'"),
        ({"learning_rate": "nan"}, "finite"),
        ({"split.valid": 0.5, "split.test": 0.5}, "add up to less than 1"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(InputError, match=message):
        resolve(given)
