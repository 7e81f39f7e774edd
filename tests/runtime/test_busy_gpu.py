"""A run on the CPU needs nothing of a GPU, which another program may hold."""

import os
import subprocess
import sys

PLUGIN = """
import os
from jax._src import xla_bridge

def start():
    print("asked, with", os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"])
    raise RuntimeError("out of memory")

def initialize():
    xla_bridge.register_backend_factory("taken", start, priority=500, fail_quietly=False)
"""
RUN = """
from tabveil.runtime import device
{}
with device.on_device("cpu"):
    import jax
    print(jax.devices()[0].platform)
"""


def test_the_library_survives_a_busy_gpu_and_the_program_never_asks_it(tmp_path):
    def said(start):
        command = [sys.executable, "-c", RUN.format(start)]
        done = subprocess.run(command, cwd=tmp_path, env=plain, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    plain = {k: x for k, x in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins" / "taken.py").write_text(PLUGIN)
    assert said("") == ["asked, with false", "cpu"]
    assert said("device.choose_platform(uses_gpu=False)") == ["cpu"]
