"""The packages lie under several roots, which setup.cfg could only list by hand."""

from setuptools import find_packages, setup

ROOTS = {"wordepth": ".", "wordepth_runtime": "runtime", "wordepth_export": "export", "wordepth_bench": "benchmarks"}

setup(
    packages=[found for name, root in ROOTS.items() for found in find_packages(root, include=[name, f"{name}.*"])],
    package_dir={name: f"{root}/{name}".removeprefix("./") for name, root in ROOTS.items()},
)
