"""Writes runner/diagnose/tables/*.tsv from installed CUDA toolkits.

    python3 tools/toolkit_tables.py FOLDER...

A folder is a toolkit, a conda prefix, or conda-forge's `cudatoolkit`, which has libraries alone. Several may
hold parts of one version. Give as many versions as you can: a change is dated to the first one that shows it.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from declarations import Declaration
from toolkit import ARCHITECTURES, Toolkit, Version, package_of, version_of

TABLES = Path(__file__).parent.parent / "runner/diagnose/tables"
Row = tuple[tuple[str, ...], str]

# The header to include, for those that a program does not include itself.
PUBLIC_HEADERS = {
    r"crt/mma\.h(pp)?": "mma.h",
    r"(cuda_(fp\d+|bf16))\.hpp": r"\1.h",
    r"cuda_(pipeline|awbarrier)_\w+\.h": r"cuda_\1.h",
    r"cooperative_groups/details/(reduce|scan)\.h": r"cooperative_groups/\1.h",
    r"cooperative_groups/details/async\.h": "cooperative_groups/memcpy_async.h",
    r"cooperative_groups/details/.*": "cooperative_groups.h",
    r"cublas_api\.h": "cublas_v2.h",
    r"curand_\w+\.h": "curand_kernel.h",
    r"cusolver_common\.h": "cusolverDn.h",
    r"nvtx3/nvtxDetail/.*": "nvtx3/nvToolsExt.h",
    r"thrust/random/.*": "thrust/random.h",
    r"cub/(?!device|block|warp|iterator).*|cub/.*/.*/.*": "cub/cub.cuh",
    r"(cuda(/std)?)/__(\w+)/.*": r"\1/\3",
    r"(crt/|sm_\d|device_|driver_|vector_|texture_|surface_|channel_|library_).*": "cuda_runtime.h",
    r"cuda_(runtime|device|texture|surface).*": "cuda_runtime.h",
}


def dotted(version: Version) -> str:
    """Write a version as `12.8`."""
    return f"{version[0]}.{version[1]}"


def lifetime(having: list[Version], read: list[Version]) -> tuple[str, str]:
    """Give the first version with something and the first without it again, or `-` where none was read."""
    later = [version for version in read if version > having[-1]]
    added = dotted(having[0]) if read[0] < having[0] else "-"
    if not later:
        return added, "-"
    # Across a gap in the versions that were read, the removal is the major release's.
    return added, dotted(later[0] if later[0][0] == having[-1][0] else (having[-1][0] + 1, 0))


def public_header(name: str, places: list[Declaration], headers: set[str]) -> str:
    """Choose the header to recommend for a name."""
    word = name.rpartition("::")[2].removeprefix("make_")
    candidates = []
    for place in places:
        rules = ((re.fullmatch(pattern, place.file), public) for pattern, public in PUBLIC_HEADERS.items())
        candidates.append(next((found.expand(public) for found, public in rules if found), place.file))
    if "bfloat" in name:
        return "cuda_bf16.h"
    if name.startswith("thrust::"):
        candidates += [f"thrust/{word}.h", f"thrust/iterator/{word}.h"]
        candidates += [f"thrust/{Path(place.file).stem}.h" for place in places]
    existing = [header for header in candidates if header in headers]
    return min(existing, key=lambda header: Path(header).stem != word, default="-")


def name_rows(toolkits: list[Toolkit]) -> Iterator[Row]:
    """Give each name's header, library, lowest architecture and lifetime."""
    library = {symbol: name for toolkit in toolkits for symbol, name in toolkit.exports.items()}
    libraries = {toolkit.version: set(toolkit.exports.values()) for toolkit in toolkits}
    declared = {name for toolkit in toolkits for name in toolkit.names}
    for name in declared:
        having = [toolkit for toolkit in toolkits if name in toolkit.names]
        places = having[-1].names[name]
        read = [toolkit.version for toolkit in toolkits if package_of(places[0].file) in toolkit.packages]
        # A toolkit of libraries alone shows that a function is newer than it, though not that it was declared.
        older = [old for old in toolkits if old.version < read[0] and library.get(name) in libraries[old.version]]
        read = [old.version for old in older[-1:] if name not in old.exports] + read
        ends = lifetime([toolkit.version for toolkit in having], read)
        header = public_header(name, places, having[-1].headers)
        sm = max(toolkit.lowest_sm.get(name, 0) for toolkit in having)
        needs = str(sm) if sm > ARCHITECTURES[0] else "-"
        is_field = re.match(r"cuda[A-Z]\w+::|cub::\w+::", name)
        # Templates declare thousands of helpers, and a field or macro matters only when it comes or goes.
        if (header == "-" or is_field or re.match(r"CUB_|THRUST_|__(?!.*(half|bfloat))", name)) and (needs, *ends) == (
            "-",
        ) * 3:
            continue
        if ends[1] != "-" and ends[0] != "-" and re.match(r"cuda::|cub::|thrust::|CUB_|THRUST_", name):
            continue
        yield (header, library.get(name, "-"), needs, *ends), name

    # Exports with no declaration: of versions whose headers were not read, or of packages that are not scanned.
    exported = re.compile(r"(cu|cuda|cublas|cufft|curand|cusparse|cusolver|nvml|nvgraph|cupti|cuFile)[A-Z]|npp")
    stems = {re.sub(r"^(npp\w+?)_.*", r"\1", symbol): symbol for symbol in sorted(library) if exported.match(symbol)}
    first_with_headers = min(toolkit.version for toolkit in toolkits if toolkit.packages)
    for name, symbol in stems.items():
        if name not in declared and not re.search(r"Internal|_(bufferSizeExt|ptsz|ptds)$", name):
            last = max(toolkit.version for toolkit in toolkits if symbol in toolkit.exports)
            if last < first_with_headers and not name.startswith("npp"):
                yield ("-", library[symbol], "-", "-", dotted((last[0] + 1, 0))), name
            elif re.match(r"npp|cupti|cuFile|cu[A-Z]|cublas[A-Z][a-z]+$", name):
                yield ("-", library[symbol], "-", "-", "-"), name


def header_rows(toolkits: list[Toolkit]) -> Iterator[Row]:
    """Give each header's package and lifetime."""
    for header in {header for toolkit in toolkits for header in toolkit.headers}:
        package = package_of(header)
        having = [toolkit.version for toolkit in toolkits if header in toolkit.headers]
        read = [toolkit.version for toolkit in toolkits if package in toolkit.packages]
        # Distributions put other projects' headers in the same folder.
        if read and re.match(
            r"cu|nv|npp|thrust|crt|coop|mma|sm_|device_|driver_|host_|math_|texture_|surface_|vector_", header
        ):
            yield (package, *lifetime(having, read)), header


def option_rows(toolkits: list[Toolkit]) -> Iterator[Row]:
    """Give the lifetime of each option of nvcc."""
    read = [toolkit for toolkit in toolkits if toolkit.options]
    for option in {option for toolkit in read for option in toolkit.options}:
        having = [toolkit.version for toolkit in read if option in toolkit.options]
        yield lifetime(having, [toolkit.version for toolkit in read]), option


def parameters(toolkit: Toolkit, name: str) -> tuple[str, ...] | None:
    """Give the parameters of the C function that a call to this name reaches."""
    places = toolkit.names.get(name, [])
    if alias := next((place.alias_of for place in places if place.alias_of), None):
        places = toolkit.names.get(alias, [])
    return next((place.parameters for place in places if place.parameters), None)


def signature_lines(toolkits: list[Toolkit]) -> Iterator[str]:
    """Give the functions whose parameters changed in number or type."""
    newest = (place for places in toolkits[-1].names.values() for place in places)
    renamed = {place.name: place.alias_of for place in newest if place.alias_of}

    def types(written: tuple[str, ...]) -> list[list[str]]:
        words = (re.sub(r"=.*|\b(const|enum|struct|union)\b|Const", "", part).split()[:-1] for part in written)
        return [[renamed.get(word, word) for word in part] for part in words]

    def spelt(written: tuple[str, ...]) -> str:
        return re.sub(r"\b(enum|struct) ", "", ", ".join(written)).replace("* ", "*")

    for name in sorted({name for toolkit in toolkits for name in toolkit.names if re.match(r"(cu|nv)\w+$", name)}):
        seen = [(toolkit.version, found) for toolkit in toolkits if (found := parameters(toolkit, name))]
        for (earlier, old), (later, new) in pairwise(seen):
            if types(old) != types(new) and not re.search(r"_v\d$", name):
                yield "\t".join((name, lifetime([earlier], [earlier, later])[1], spelt(old), spelt(new)))


def grouped(rows: Iterable[Row]) -> Iterator[str]:
    """Put the keys that share their columns on one line."""
    keys = defaultdict(list)
    for columns, key in rows:
        keys[columns].append(key)
    for columns in sorted(keys):
        yield "\t".join(columns) + "\t " + " ".join(sorted(keys[columns]))


def main() -> None:
    """Read the toolkits and write the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    by_version: dict[Version, Toolkit] = {}
    for folder in parser.parse_args().folders:
        version = version_of(folder)
        by_version.setdefault(version, Toolkit(version)).read(folder.resolve())
    toolkits = [by_version[version] for version in sorted(by_version)]
    origin = f"# Written by tools/toolkit_tables.py from CUDA {', '.join(map(dotted, sorted(by_version)))}."
    for table, columns, lines in (
        ("names", "header library sm added gone names", grouped(name_rows(toolkits))),
        ("headers", "package added gone headers", grouped(header_rows(toolkits))),
        ("options", "added gone options", grouped(option_rows(toolkits))),
        ("signatures", "function version old new", signature_lines(toolkits)),
    ):
        (TABLES / f"{table}.tsv").write_text("\n".join([origin, "# " + "\t".join(columns.split()), *lines, ""]))


if __name__ == "__main__":
    main()
