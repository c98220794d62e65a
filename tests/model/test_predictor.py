import numpy as np
import pytest

import reclick


def test_scoring_leaves_the_stored_model_as_it_was(clicks, tmp_path):
    model = reclick.train(clicks[:1500], epochs=2, ensemble=2, batch_size=500)
    model.save(tmp_path)
    model.predict(clicks, events=clicks[1500:])
    model.evaluate(clicks[1500:], events=clicks[1500:])
    model.rank(clicks.drop("item", "label").row(0, named=True), [1, 2, 3])
    model.save(tmp_path)
    assert len(list((tmp_path / "versions").iterdir())) == 1


@pytest.mark.filterwarnings("ignore:.*(dropped sharply|shifted)")
def test_blocks_that_were_begun_before_an_update_are_scored_by_the_old_model(clicks):
    model = reclick.train(clicks[:1500], epochs=1, batch_size=500)
    before, blocks = model.predict(clicks), model.predict_blocks(clicks)
    model.update(clicks[1500:3000], callback=lambda _: model.predict(clicks[:5]))
    np.testing.assert_array_equal(np.concatenate([each["score"] for each in blocks]), before)
    assert not np.allclose(model.predict(clicks), before)
