"""Finding, without a GPU, what would make the host wait for one.

Tensors on the `meta` device have no values, so reading one, or a shape that depends on one, fails
by itself. The guard adds the operations that work there and yet wait on CUDA.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

META = torch.device("meta")
# Assignment by index may copy a number or count a mask, and `lift_fresh` is torch.tensor([...]).
MAY_WAIT = ("index_put", "_index_put_impl", "lift_fresh", "embedding_dense_backward", "linalg")


class NoWaits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.copies = 0

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        result = operation(*args, **kwargs)
        tensors = [t for t in tree_leaves((args, kwargs, result)) if isinstance(t, torch.Tensor)]
        if not any(t.is_meta for t in tensors):
            return result
        if name == "_to_copy" and args[0].is_cpu and kwargs.get("non_blocking"):
            self.copies += 1
        elif name.startswith(MAY_WAIT) or not all(t.is_meta for t in tensors):
            raise RuntimeError(f"{operation} would wait for the device")
        return result
