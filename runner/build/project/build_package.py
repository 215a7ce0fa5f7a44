"""Builds the Python package in the first argument with its own build backend, and unpacks it into the second."""

import importlib
import os
import re
import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

site = Path(sys.argv[2])
os.chdir(sys.argv[1])
pyproject, setup = Path("pyproject.toml"), Path("setup.py")

# Many setup.py files leave their CUDA code out, or fail, if PyTorch finds no GPU.
if setup.exists() and b"torch.cuda" in setup.read_bytes():
    cuda = importlib.import_module("torch.cuda")
    if not cuda.is_available():
        major, minor = map(int, re.findall(r"\d+", os.environ["TORCH_CUDA_ARCH_LIST"])[:2])
        device = SimpleNamespace(name="GPU", major=major, minor=minor)
        vars(cuda).update(
            is_available=lambda: True,
            device_count=lambda: 1,
            current_device=lambda: 0,
            get_device_capability=lambda *_: (major, minor),
            get_device_name=lambda *_: device.name,
            get_device_properties=lambda *_: device,
        )

system = tomllib.loads(pyproject.read_text("utf-8-sig")).get("build-system", {}) if pyproject.exists() else {}
sys.path[:0] = system.get("backend-path", [])
module, _, attribute = system.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
backend = importlib.import_module(module)
if attribute:
    backend = getattr(backend, attribute)
with tempfile.TemporaryDirectory() as wheels, zipfile.ZipFile(Path(wheels, backend.build_wheel(wheels))) as wheel:
    wheel.extractall(site)

# Tests often import the package from its sources, so those get the extensions too.
for extension in site.rglob("*.so"):
    for sources in Path(), Path("src"):
        beside_sources = sources / extension.relative_to(site)
        if beside_sources.with_name("__init__.py").exists():
            shutil.copy(extension, beside_sources)
