"""Digests of JSON values and of source files. Comments and docstrings do not change them."""

import ast
import hashlib
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

_DIGEST_LENGTH = 24
_DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
# Strings, quoted names and %operators% come first, since they can contain "#".
_R_TOKEN = re.compile(
    rb"""([rR](["'])(-*)[(\[{].*?[)\]}]\3\2|(["'`])(?:\\.|(?!\4).)*\4|%[^%\n]*%)"""
    rb"""|(?:[ \t\r]*(?:#[^\n]*)?(?:\n|\Z))+""",
    re.DOTALL,
)


class ParsedSource(NamedTuple):
    """A Python file's digest, and its syntax tree without docstrings."""

    digest: str
    tree: ast.Module


def encode_json(value: Any) -> str:
    """Return `value` as canonical JSON: sorted keys and no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def hash_json(value: Any) -> str:
    """Return the digest of the canonical JSON of `value`."""
    return hash_bytes(encode_json(value).encode())


def hash_bytes(content: bytes) -> str:
    """Return the truncated SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


@lru_cache(maxsize=1024)
def parse_source(source: bytes) -> ParsedSource:
    """Parse Python source. Invalid source has an empty tree: importing it shows the error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError, ValueError:
        return ParsedSource(hash_bytes(source), ast.Module([], []))
    _remove_docstrings(tree)
    return ParsedSource(hash_bytes(ast.dump(tree).encode()), tree)


def _remove_docstrings(tree: ast.Module) -> None:
    for node in iter_statements(tree):
        if isinstance(node, _DOCUMENTED_NODES):
            node.body = [
                statement
                for statement in node.body
                if not (
                    isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                )
            ]


def iter_statements(tree: ast.Module) -> Iterator[ast.AST]:
    """Yield `tree` and its statements and clauses at any depth, without visiting expressions."""
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        for block in _BLOCK_FIELDS:
            pending += getattr(node, block, ())


def hash_file_content(name: str, content: bytes) -> str:
    """Return the digest of a file: of its code if `name` is Python or R, or else of its bytes."""
    match PurePath(name).suffix.lower():
        case ".py":
            return parse_source(content).digest
        case ".r":
            return hash_bytes(_R_TOKEN.sub(lambda token: token[1] or b"\n", content).strip())
        case _:
            return hash_bytes(content)


def hash_source_files(paths: Iterable[Path]) -> str:
    """Return one digest of the files at `paths`, whatever their order and directory."""
    return hash_json(sorted((x.name, hash_file_content(x.name, x.read_bytes())) for x in paths))
