"""Where the fits run. The choice holds for the calling thread."""

import contextlib
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tabveil.runtime.errors import SettingError, SetupError, about, suggest

DEVICES = ("cpu", "gpu")
_JAX_DEFAULT = "JAX_DEFAULT_DEVICE"
_GPU_MEMORY = ("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
"""JAX would take 75% of a GPU's memory as it starts, and fail beside another program."""
_ACCELERATED = ContextVar("accelerated", default=False)


@contextlib.contextmanager
def on_device(name: str) -> Iterator[None]:
    """Run JAX's work on "cpu" or "gpu". A missing GPU is an error on entry, before any work."""
    if name not in DEVICES:
        raise SettingError(f"There is no device {name!r}. {suggest(str(name), DEVICES)}", "device")
    with _on_gpu() if name == "gpu" else _on_cpu():
        token = _ACCELERATED.set(name == "gpu")
        try:
            yield
        finally:
            _ACCELERATED.reset(token)


def choose_platform(uses_gpu: bool) -> None:
    """For a process that is all ours. Without the GPU, JAX does not even start it."""
    os.environ.setdefault(*_GPU_MEMORY)
    if not uses_gpu:
        os.environ["JAX_PLATFORMS"] = "cpu"


def is_accelerated() -> bool:
    """Whether a generator that has both a Numba and a JAX fit should use the JAX one."""
    return _ACCELERATED.get()


@about("device")
def find_gpu() -> Any:
    """JAX's first GPU."""
    import jax

    os.environ.setdefault(*_GPU_MEMORY)
    with _jax_complaints() as complaints:
        try:
            return jax.devices("gpu")[0]
        except RuntimeError as error:
            complaints.append(str(error))
        except AssertionError:  # JAX's answer when JAX_PLATFORMS names only an absent GPU.
            complaints.append("no backend started")
    if not _has_plugin():
        raise SetupError(
            'The device "gpu" needs JAX\'s CUDA plugin, which is not installed. On a machine with '
            'an NVIDIA GPU, run `pip install ".[cuda]"`. Otherwise leave out `--device gpu`.'
        )
    cause = complaints[0].strip().partition("\n")[0].rstrip(".")
    raise SetupError(
        f"JAX found no GPU that it can use ({cause}). Check that `nvidia-smi` lists one, and that "
        "neither JAX_PLATFORMS nor CUDA_VISIBLE_DEVICES hides it. Otherwise leave out "
        "`--device gpu`."
    )


@contextlib.contextmanager
def _on_gpu() -> Iterator[None]:
    import jax

    # A GPU would multiply in TF32, whose three digits are fewer than the measurements have.
    with jax.default_device(find_gpu()), jax.default_matmul_precision("highest"):
        yield


@contextlib.contextmanager
def _on_cpu() -> Iterator[None]:
    """Most runs never need JAX, which is slow to import. One that does finds the choice waiting.

    JAX_PLATFORMS would do that too, but would shut the GPU out for the rest of the process.
    """
    if os.environ.get("JAX_PLATFORMS") != "cpu" and _has_plugin():
        _start_with_plugins()
    if "jax" in sys.modules:
        import jax

        with jax.default_device("cpu"):
            yield
        return
    before, os.environ[_JAX_DEFAULT] = os.environ.get(_JAX_DEFAULT), "cpu"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_JAX_DEFAULT, None)
        else:
            os.environ[_JAX_DEFAULT] = before
        if "jax" in sys.modules:
            import jax

            jax.config.update("jax_default_device", before)


def _start_with_plugins() -> None:
    """JAX starts every device at its first use, and fails if one does. That must come now."""
    import jax

    os.environ.setdefault(*_GPU_MEMORY)
    with _jax_complaints():
        with contextlib.suppress(RuntimeError, AssertionError):
            jax.devices("cpu")
            return
        jax.config.update("jax_platforms", "cpu")
        try:
            jax.devices("cpu")
        except RuntimeError:
            raise SetupError(
                "JAX has been started without the CPU. Add cpu to JAX_PLATFORMS, or unset that."
            ) from None


def _has_plugin() -> bool:
    return importlib.util.find_spec("jax_plugins") is not None


@contextlib.contextmanager
def _jax_complaints() -> Iterator[list[str]]:
    """What JAX would log while it starts its backends, tracebacks included, kept as plain text."""
    logger, complaints = logging.getLogger("jax._src.xla_bridge"), []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        complaints.append(str(record.exc_info[1]) if record.exc_info else record.getMessage())
        return False

    logger.addFilter(keep)
    try:
        yield complaints
    finally:
        logger.removeFilter(keep)
