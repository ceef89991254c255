"""A GPU for machines without one: the real kernels on the CPU, under a strict double of CuPy."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from . import cupy_double, libraries_double

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "csrc"


def build_kernels(folder):
    import pybind11

    path = folder / "_cuda.so"
    includes = HERE, SOURCE, pybind11.get_include(), sysconfig.get_paths()["include"]
    flags = "-std=c++17 -O2 -shared -fPIC -fvisibility=hidden -ffp-contract=off -U_FORTIFY_SOURCE"
    command = [os.environ.get("CXX", "c++"), *flags.split(), *(f"-I{each}" for each in includes)]
    subprocess.run([*command, "-x", "c++", SOURCE / "bindings/cuda.cu", "-o", path], check=True)
    spec = importlib.util.spec_from_file_location("emulated._cuda", path)
    kernels = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernels)
    return kernels


def install(monkeypatch, kernels):
    monkeypatch.setitem(sys.modules, "cupy", cupy_double)
    monkeypatch.setitem(sys.modules, "cupy_backends.cuda.libs", libraries_double)
    monkeypatch.setitem(sys.modules, "fastelm._cuda", kernels)
    monkeypatch.setattr("fastelm._cuda", kernels, raising=False)
