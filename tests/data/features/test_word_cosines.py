import numpy as np
import pytest

from reclick.data.contents.vectors import Sparse, compared


@pytest.mark.parametrize("sharing", [1, 5, 40])
def test_summaries_are_those_of_plain_loops_however_many_rows_share_a_history(sharing):
    random, texts, words = np.random.default_rng(sharing), 30, 12
    lengths = np.append(random.integers(5, size=texts), 0)
    slots, weights = random.integers(words, size=lengths.sum()), random.random(lengths.sum()) / 2
    table = Sparse(np.append(0, lengths.cumsum()), slots.astype(np.uint16), weights.astype("f4"))
    dense = np.zeros((texts + 1, words))
    np.add.at(dense, (np.repeat(np.arange(texts + 1), lengths), slots), weights)
    held, wanted = random.integers(-1, texts, size=(2, 200)).astype(np.int32)
    starts = np.repeat(random.integers(190, size=200 // sharing), sharing)
    stops = starts + np.repeat(random.integers(8, size=200 // sharing), sharing)

    expected = np.zeros((200, 4))
    for row, own in enumerate(wanted):
        others = [each for each in held[starts[row] : stops[row]] if lengths[each]]
        if len(cosines := dense[others] @ dense[own]):
            expected[row] = cosines.mean(), cosines.max(), np.sort(cosines)[-3:].mean(), cosines[-1]
    found = compared(table, wanted, table, held, starts, stops)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    alone = [
        compared(table, wanted[[at]], table, held, starts[[at]], stops[[at]]) for at in (7, 58)
    ]
    np.testing.assert_array_equal(np.vstack(alone), found[[7, 58]])
