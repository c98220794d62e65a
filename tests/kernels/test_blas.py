import pytest
from threadpoolctl import ThreadpoolController

from reclick.kernels.blas import one_numpy_thread


def test_holds_that_overlap_end_with_the_last():
    blas = ThreadpoolController().select(prefix="libscipy_openblas")
    if not blas.info():
        pytest.skip("This NumPy does not bring OpenBLAS.")

    def threads():
        return {each["num_threads"] for each in blas.info()}

    with blas.limit(limits=2):
        first, second = one_numpy_thread(), one_numpy_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
