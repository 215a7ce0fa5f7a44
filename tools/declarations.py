"""Finds the names that preprocessed C++ declares. It follows braces and is no full parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MARKER = re.compile(r'# \d+ "(.*)"')
DEFINE = re.compile(r"#define (\w+)(?: (?:__CUDA\w+\()?(\w+)\)?$)?")
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'|\w+|::|\S')
RECORDS = ("struct", "class", "union", "enum")
ANNOTATIONS = ("__attribute__", "alignas", "decltype", "noexcept", "__declspec", "asm", "__asm", "__asm__")


@dataclass(frozen=True)
class Declaration:
    """A name with its namespace or structure, such as `cudaDeviceProp::major`."""

    name: str
    file: str
    parameters: tuple[str, ...] | None = None
    """A function's parameters, each as written."""
    alias_of: str | None = None
    """The name that a macro stands for."""


def is_name(token: str) -> bool:
    """Tell an identifier from punctuation and numbers."""
    return token[0].isalpha() or token[0] == "_"


def closing(tokens: list[str], start: int, pair: str) -> int:
    """Find the bracket that closes the one at `start`."""
    depth = 0
    for index in range(start, len(tokens)):
        depth += (tokens[index] == pair[0]) - (tokens[index] == pair[1])
        if depth == 0:
            return index
    return len(tokens)


def without_annotations(tokens: list[str]) -> list[str]:
    """Drop attributes and template parameters, whose brackets would pass for a function's."""
    kept: list[str] = []
    index = 0
    while index < len(tokens):
        token, following = tokens[index], tokens[index + 1 : index + 2]
        if token in ANNOTATIONS and following == ["("]:
            index = closing(tokens, index + 1, "()")
        elif token == "[" and following == ["["]:
            index = closing(tokens, index, "[]")
        elif token == "<" and kept[-1:] != ["operator"]:
            index = closing(tokens, index, "<>")
        elif token != "template":
            kept.append(token)
        index += 1
    return kept


def declared_by(statement: list[str]) -> tuple[str, tuple[str, ...] | None] | None:
    """Give the name that a statement declares, with the parameters if it is a function."""
    if "operator" in statement or statement[:1] == ["static_assert"] or statement[:2] == ["using", "namespace"]:
        return None
    end = next((index for index, token in enumerate(statement) if token in "(=[:"), len(statement))
    if statement[end : end + 2] == ["(", "*"]:
        return (statement[end + 2], None) if statement[end + 2 :] else None
    head = [token for token in statement[:end] if token != "final"]
    if len(head) < 2 or not is_name(head[-1]) or head[-1] in RECORDS or (head[-2] == "::" and head[0] != "using"):
        return None
    if statement[end : end + 1] != ["("]:
        return head[-1], None
    inside = " ".join(statement[end + 1 : closing(statement, end, "()")])
    return head[-1], tuple(part.strip() for part in inside.split(",") if part.strip() not in ("", "void"))


@dataclass
class Scanner:
    """The tokens of one translation unit, with the file that each came from."""

    tokens: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def scan(self, start: int, end: int, scope: str, *, in_record: bool = False) -> Iterator[Declaration]:
        """Walk the statements between two tokens."""
        index = start
        while index < end:
            if self.tokens[index] in ";{":
                statement = without_annotations(self.tokens[start:index])
                found = declared_by(statement)
                if found and "namespace" not in statement:
                    yield Declaration(scope + found[0], self.files[index], found[1])
                if self.tokens[index] == "{":
                    last = closing(self.tokens, index, "{}")
                    if not in_record:
                        yield from self.block(statement, index + 1, last, scope)
                    index = last
                    # In `typedef struct { ... } name;` the name is still to come.
                    if "typedef" in statement and is_name(self.tokens[index + 1]):
                        yield Declaration(scope + self.tokens[index + 1], self.files[index])
                start = index + 1
            index += 1

    def block(self, head: list[str], start: int, end: int, scope: str) -> Iterator[Declaration]:
        """Walk what lies between braces, unless it is a function's body."""
        if "namespace" in head:
            name = "".join(head[head.index("namespace") + 1 :])
            inline = "inline" in head or re.fullmatch(r"|__v\d+", name)
            if not inline:
                yield Declaration(scope + name, self.files[start])
            yield from self.scan(start, end, scope if inline else f"{scope}{name}::")
        elif head[-2:-1] == ["extern"]:
            yield from self.scan(start, end, scope)
        elif "enum" in head and "(" not in head and "class" not in head:
            for index in range(start, end):
                if self.tokens[index - 1] in "{," and is_name(self.tokens[index]):
                    yield Declaration(scope + self.tokens[index], self.files[index])
        elif "struct" in head and "(" not in head and (found := declared_by(head)):
            yield from self.scan(start, end, f"{scope}{found[0]}::", in_record=True)


def declarations(preprocessed: str, folder: str) -> Iterator[Declaration]:
    """Give what the headers in a folder declare, from the output of `g++ -E -dD`."""
    scanner = Scanner()
    file = None
    for line in preprocessed.splitlines():
        if marker := MARKER.match(line):
            file = marker[1].removeprefix(f"{folder}/").removeprefix("cccl/") if marker[1].startswith(folder) else None
        elif file and (macro := DEFINE.match(line)):
            yield Declaration(macro[1], file, alias_of=macro[2])
        elif file and not line.lstrip().startswith("#"):
            tokens = TOKEN.findall(line)
            scanner.tokens += tokens
            scanner.files += [file] * len(tokens)
    yield from scanner.scan(0, len(scanner.tokens), "")
