"""Builds the Python package in the first argument with its own build backend, and unpacks it into the second."""

import importlib
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

site = Path(sys.argv[2])
os.chdir(sys.argv[1])
pyproject = Path("pyproject.toml")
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
