"""Estimates the shortest time in which cells can be built, if all that does not depend on the architecture is shared for free."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from timing import JOBS, Toolkit, shell

# The phases of a compilation in `nvcc --time` that depend on the architecture. The first preprocesses the device code.
DEVICE_PHASES = ("(preprocessing 1)", "cicc", "ptxas")
# Every linked file holds device code, so each architecture needs its own.
REMOVE_LINKED_FILES = r"find {folder} -type f \( -name '*.a' -o -name '*device_link.o' -o -perm -u+x \) -delete"


def is_device_phase(source: str, phase: str) -> bool:
    """CMake's checks of the compiler are left out, because all architectures can share them."""
    return phase.endswith(DEVICE_PHASES) and "CMakeCUDA" not in source


def is_phase_of_cuda_file(source: str, _phase: str) -> bool:
    """Thrust's namespace has the architecture in its name, so with Thrust the host code differs too."""
    return source.endswith(".cu")


@dataclass
class FirstCell:
    """One toolkit's build by hand for one architecture."""

    toolkit: Toolkit
    build: str
    # The folder that `build` writes to.
    output: str
    # Configures the project again, if it has such a step. A project's scripts may depend on the architecture.
    reconfigure: str = "true"

    def time(self, line: str, scratch: Path, folder: Path) -> tuple[float, float]:
        """The elapsed seconds and the processor seconds."""
        line = f"TIMEFORMAT='%R %U %S'; {{ time {{ ({line}) >&3 2>&3; }}; }} 3>&2 2>&1"
        elapsed, user, system = map(float, shell(self.toolkit.run(line, scratch, folder), folder).split())
        return elapsed, user + system


def shortest_time(cells: list[FirstCell], arch_count: int, is_repeated: Callable[[str, str], bool], scratch: Path, folder: Path) -> float:
    """Each further architecture repeats the phases that `is_repeated` selects, the links, and the build system's own work."""
    processor_seconds, slowest_cell = 0.0, 0.0
    for cell in cells:
        phases = folder / "phases.csv"
        phases.write_text("")
        elapsed, first = cell.time(f"export NVCC_APPEND_FLAGS='--time {phases}'; {cell.build}", scratch, folder)
        records = [[field.strip() for field in record] for record in csv.reader(phases.read_text().splitlines())]
        compiling = sum(float(record[-2]) for record in records if record and record[-1] == "ms" and is_repeated(record[0], record[1])) / 1000
        _, linking = cell.time(f"{REMOVE_LINKED_FILES.format(folder=cell.output)}; {cell.reconfigure} && {cell.build}", scratch, folder)
        processor_seconds += first + (arch_count - 1) * (compiling + linking)
        slowest_cell = max(slowest_cell, elapsed)
    # No run is faster than one cell alone.
    return max(slowest_cell, processor_seconds / JOBS)
