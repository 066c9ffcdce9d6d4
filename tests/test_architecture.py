"""The rules of docs/architecture.md that import-linter does not reach."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

from support import ROOT

CORE = ROOT / "rust/core/src"
# Each imports only from those on earlier lines.
RUST_LAYERS = [
    {"base"},
    {"split", "likeness"},
    {"store", "read", "encode"},
    {"train", "template"},
    {"chat"},
    {"record"},
    {"select"},
    {"order", "layout", "validate"},
    {"batch", "subset", "search"},
    {"pack", "import"},
]
# Named tuples and `sys` have these.
STANDARD_MEMBERS = {"_asdict", "_replace", "_field_defaults", "_getframe"}


def without_tests(path):
    return path.read_text("utf-8").partition("#[cfg(test)]")[0]


def rust_files(folder):
    return [path for path in folder.glob("*.rs") if not path.stem.endswith("_tests")]


def first_names(source, root):
    """What follows `root::` in each path, for every path of a `use` with braces too."""
    for single, several in re.findall(rf"\b{root}::(?:(\w+)|\{{([^;]*)\}};)", source):
        yield from [single] if single else re.findall(r"(?:^|,)\s*(\w+)", several)


def test_rust_modules_import_only_from_earlier_layers():
    assert set().union(*RUST_LAYERS) == {path.name for path in CORE.iterdir() if path.is_dir()}
    allowed = {"Error", "Result"}
    for layer in RUST_LAYERS:
        for module in layer:
            for path in rust_files(CORE / module):
                assert set(first_names(without_tests(path), "crate")) <= {*allowed, module}, path
        allowed |= layer


def test_no_rust_files_import_one_another_in_a_circle():
    edges = 0
    for folder in filter(lambda path: path.is_dir(), CORE.iterdir()):
        # A `mod.rs` has nothing of its own, so each name is traced to the file that defines it.
        index = (folder / "mod.rs").read_text("utf-8")
        assert not re.search(r"^\s*(pub )?(fn|struct|enum|trait|const|type|impl)\b", index, re.M)
        homes = {
            name: file
            for file, names in re.findall(r"pub use (\w+)::([^;]+);", index)
            for name in re.findall(r"\w+", names)
        }
        imports = {
            path.stem: {homes.get(name, name) for name in first_names(without_tests(path), "super")}
            for path in rust_files(folder)
        }
        TopologicalSorter(imports).prepare()
        edges += sum(map(len, imports.values()))
    assert edges > 100


def test_no_two_rust_types_share_a_name():
    sources = [without_tests(path) for folder in CORE.glob("**/") for path in rust_files(folder)]
    names = Counter(
        re.findall(r"^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)", "\n".join(sources), re.M)
    )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def foreign_private_uses(tree):
    """The underscore names that a module uses, and does not define."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                defined.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) | ast.alias(name=name):
                used.add(name)
    return {name for name in used - defined if re.match(r"_[^_]", name)}


def test_no_python_module_uses_anothers_underscore_names():
    assert foreign_private_uses(ast.parse("from a import _b\nc._d\nself._e = self._e")) == {
        "_b",
        "_d",
    }
    for path in (ROOT / "python/tokbale").rglob("*.py"):
        uses = foreign_private_uses(ast.parse(path.read_text("utf-8")))
        assert uses <= {"_native", *STANDARD_MEMBERS}, path
