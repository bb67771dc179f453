"""The working tree's wheel, installed as on a robot. The environments stay under build/, and need a package index."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[1]
PACKAGES = ("wordepth", "runtime/wordepth_runtime", "export/wordepth_export", "benchmarks/wordepth_bench")
_BUILD = ROOT / "build" / "environments"
_WORKER = os.environ.get("PYTEST_XDIST_WORKER", "master")


def run(*command, status=0, cwd=_BUILD, **environment):
    """Outside the checkout's packages, so that only what is installed can be imported."""
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=clean | environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@functools.cache
def wheel():
    """From a copy, since setuptools packs whatever an earlier build left behind."""
    shutil.rmtree(source := _BUILD / f"source-{_WORKER}", ignore_errors=True)
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=source)
    [built] = source.glob("dist/*.whl")
    return built


def robot_environment(name, *requirements):
    """The bin folder of a Python 3.10 with `wordepth[cpu]`, as on JetPack 6 and Humble."""
    with FileLock(_BUILD / "python.lock"):  # It may fetch one.
        found = subprocess.run([ROOT / "scripts" / "find-python", "3.10"], capture_output=True, text=True)
    if found.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(found.stderr)
    built, folder = wheel(), _BUILD / name
    run(found.stdout.strip(), "-m", "venv", "--without-pip", folder)
    pip = sys.executable, "-m", "pip", "--python", folder / "bin" / "python"
    run(*pip, "uninstall", "--yes", "wordepth")
    run(*pip, "install", "--no-compile", f"{built}[cpu]", *requirements)
    return folder / "bin"
