"""Compiles every Triton kernel for an H100, which needs none. The interpreter checks no types."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from reclick.kernels.gpu import attention, draws, tables

KINDS = {"facts": "*i64", "offsets": "*i64", "jobs": "*i32", "hits": "*i8", "factor": "fp32"}
KINDS |= dict.fromkeys(("count", "first", "second"), "i32")
CONSTANTS = {"width": 12, "lanes": 16, "tile": 64, "depth": 32, "state_width": 1, "softmax": True}
CONSTANTS |= {"epsilon": 1e-8, "beta1": 0.9, "beta2": 0.999}
NARROW = {"width": 1, "lanes": 1, "tile": 256}
CASES = [
    *((kernel, {}) for kernel in (tables.read, tables.claim, tables.add_up, tables.shrink)),
    *((tables.step, {"state_width": each}) for each in (1, 12, 24)),
    *((kernel, NARROW) for kernel in (tables.read, tables.add_up, tables.step)),
    (tables.shrink, {"state_width": 24}),
    (draws._draw, {}),
    *((kernel, {}) for kernel in (attention._compare, attention._compare_backward)),
    *((kernel, {}) for kernel in (attention._weigh, attention._weigh_backward)),
]

for kernel, changes in CASES:
    constants = {name: e for name, e in (CONSTANTS | changes).items() if name in kernel.arg_names}
    kinds = KINDS | dict.fromkeys(constants, "constexpr")
    signature = {name: kinds.get(name, "*fp32") for name in kernel.arg_names}
    compiled = triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32))
    print(kernel.__name__, len(compiled.asm["cubin"]))
