"""Prints the tests that `meson test` would run, as JSON. Meson's introspection leaves out `should_fail` and test setups."""

import importlib
import json
import pickle
from pathlib import Path

build = importlib.import_module("mesonbuild.build").load(".")
harness = importlib.import_module("mesonbuild.mtest").TestHarness
setup = build.test_setups.get(build.test_setup_default_name)
tests = []
for test in pickle.loads(Path("meson-private/meson_test_setup.dat").read_bytes()):
    if setup and harness.test_in_suites(test, setup.exclude_suites):
        continue
    multiplier = setup.timeout_multiplier if setup else 1
    tests.append(
        {
            "name": test.name,
            "wrapper": (setup and setup.exe_wrapper) or [],
            "command": [*test.fname, *test.cmd_args],
            "env": test.env.get_env(setup.env.get_env({}) if setup else {}),
            "workdir": test.workdir,
            "timeout": max(0, (test.timeout or 0) * multiplier),
            "will_fail": getattr(test, "should_fail", False) or getattr(test, "expected_fail", False),
            "prints_tap": str(test.protocol) == "tap",
        }
    )
print(json.dumps(tests))
