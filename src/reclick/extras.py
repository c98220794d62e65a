"""The libraries that only some users install."""

from importlib.util import find_spec

from reclick.errors import InputError
from reclick.shell import quoted

_MODULES = {
    "cloud": ("fsspec", "aiohttp", "s3fs", "gcsfs"),
    "distributed": ("torchrec", "fbgemm_gpu"),
    "mlflow": ("mlflow", "jinja2", "matplotlib"),
    "onnx": ("onnx", "onnx_ir", "onnxscript", "onnxruntime"),
    "redis": ("redis",),
    "report": ("jinja2", "matplotlib"),
    "serve": ("fastapi", "fastapi_offline", "httptools", "uvicorn", "prometheus_client"),
    "sklearn": ("sklearn",),
    "text": ("sentence_transformers",),
    "tune": ("optuna", "tomli_w"),
}


def missing(extra: str, only: str | None = None) -> list[str]:
    return [name for name in ([only] if only else _MODULES[extra]) if find_spec(name) is None]


def require(extra: str, by: str | None = None, only: str | None = None) -> None:
    """Say how to install `extra`, if it is missing. `by` names what needs it: the command
    of the same name, unless given. `only` is the one module of the extra that it needs."""
    if absent := missing(extra, only):
        command = f"pip install {quoted(f'.[{extra}]')}"
        if extra == "distributed":
            command = f"make distributed (for CPUs), or {command} (for CUDA)"
        raise InputError(
            f"{by or f'reclick {extra}'} needs {' and '.join(absent)}. "
            f"In reclick's folder, run: {command}"
        )
