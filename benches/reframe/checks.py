"""One compile-only ReFrame test for each cell."""

import json
import os
from pathlib import Path

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import parameter, run_before, sanity_function

COMMANDS: list[str] = json.loads(Path(os.environ["COMMANDS"]).read_text())


@rfm.simple_test
class Cell(rfm.CompileOnlyRegressionTest):
    index = parameter(range(len(COMMANDS)))
    valid_systems = ["*"]  # noqa: RUF012
    valid_prog_environs = ["*"]  # noqa: RUF012
    sourcesdir = None
    build_system = "CustomBuild"

    @run_before("compile")
    def choose_command(self) -> None:
        self.build_system.commands = [COMMANDS[self.index]]

    @sanity_function
    def was_built(self) -> object:
        return sn.path_exists("program")
