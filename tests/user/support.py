"""Clean environments outside the checkout."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Environment:
    def __init__(self, folder, version):
        self.folder = folder
        own = ("JAX_", "XLA_", "PYTHON", "VIRTUAL_ENV")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(own)} | {
            "PYENV_VERSION": version,  # where pyenv is in use
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PIP_CACHE_DIR": os.environ.get("PIP_CACHE_DIR", str(Path.home() / ".cache" / "pip")),
        }
        self.run(f"python{version}", "-m", "venv", "venv")
        self.variables["PATH"] = f"{folder / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def run(self, *words, status=0):
        """All that the command printed."""
        options = {"cwd": self.folder, "env": self.variables, "stdout": subprocess.PIPE, "text": True}
        done = subprocess.run(list(map(str, words)), stderr=subprocess.STDOUT, timeout=1500, **options)
        assert done.returncode == status, done.stdout[-6000:]
        return done.stdout
