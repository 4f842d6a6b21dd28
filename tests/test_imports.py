"""The architecture: which folder may import which, and that no imports go round in a circle."""

import ast
from functools import cache
from graphlib import TopologicalSorter

import pytest

from tests.support.paths import ROOT

SOURCE = ROOT / "src"
SHARED = {"devices", "errors", "extras", "files", "processes", "textfiles"}
FAMILIES = "models.cosyvoice2", "models.cosyvoice3"
MAY_IMPORT = {
    "audio": set(),
    "text": set(),
    "documents": {"text"},
    "kernels": set(),
    "jobs": set(),
    "models": {"audio", "kernels"},
    "voices": {"audio", "text", "models"},
    "engine": {"audio", "text", "kernels", "models", "voices"},
    "captions": {"text", "engine"},
    "narration": {"audio", "text", "voices", "engine", "captions", "documents"},
    "server": {"audio", "text", "models", "voices", "engine", "captions"},
    "corpus": {"audio", "text", "jobs", "models", "voices", "engine"},
    "training": {"jobs", "models"},
    "distill": {"audio", "text", "jobs", "models", "training", "corpus"},
    "tuning": {"audio", "text", "jobs", "models", "voices", "engine", "training", "corpus"},
    "export": {"audio", "text", "kernels", "models", "voices", "engine", "server"},
}
MAY_IMPORT["bench"] = set(MAY_IMPORT) - {"export"}
MAY_IMPORT["cli"] = set(MAY_IMPORT)


@cache
def modules():
    """Each module's name, and the names that it imports, even late or only for types."""
    found = {}
    for path in SOURCE.rglob("*.py"):
        name = ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        found[name] = names = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return {
        name: {one if one in found else one.rpartition(".")[0] or one for one in names}
        for name, names in found.items()
    }


def is_in(name, *folders):
    return any(f"{name}.".startswith(f"vocable.{folder}.") for folder in folders)


def imported_by(folder):
    inside = [names for name, names in modules().items() if is_in(name, folder)]
    assert inside
    return set().union(*inside)


def test_every_package_has_a_rule():
    tops = {name.split(".")[1] for name in modules() if "." in name}
    assert tops == {*MAY_IMPORT, *SHARED, "__main__"}


@pytest.mark.parametrize("package", [*MAY_IMPORT, *sorted(SHARED)])
def test_imports_point_one_way(package):
    ours = {name.split(".")[1] for name in imported_by(package) if name.startswith("vocable.")}
    assert ours <= {package, *SHARED, *MAY_IMPORT.get(package, ())}


@pytest.mark.parametrize(
    ("folder", "others"),
    [
        ("engine.frontend", ["engine.core", "engine.remote", "engine.local"]),
        ("engine.core", ["engine.frontend", "engine.local"]),
        ("server", ["engine.core"]),
        ("server.openai", ["server.app", "server.kserve"]),
        ("server.kserve", ["server.app", "server.openai"]),
        ("server.elevenlabs", ["server.app", "server.kserve", "server.openai"]),
        ("server.speech", ["server.app", "server.kserve", "server.openai", "server.elevenlabs"]),
        ("server.http", [f"server.{x}" for x in ("app", "openai", "speech", "kserve", "engines")]),
        ("corpus", ["engine.core"]),
        ("corpus.tables", ["engine", "voices", "corpus.scoring", "corpus.config"]),
        ("distill", [f"corpus.{x}" for x in ("config", "synthesis", "extraction", "scoring")]),
    ],
)
def test_folders_that_must_stay_apart_do(folder, others):
    assert [name for name in imported_by(folder) if is_in(name, *others)] == []


def test_only_the_list_of_families_knows_a_family():
    knowing = {
        name for name, names in modules().items() if any(is_in(one, *FAMILIES) for one in names)
    }
    assert {name for name in knowing if not is_in(name, *FAMILIES)} == {"vocable.models.families"}


def test_no_modules_import_each_other():
    TopologicalSorter(modules()).prepare()  # which raises, and names the circle


def test_the_model_is_our_own():
    others = {"transformers", "diffusers", "torchaudio", "cosyvoice", "s3tokenizer"}
    names = [names for name, names in modules().items() if not is_in(name, "models.judges")]
    assert not others & {name.partition(".")[0] for name in set().union(*names)}


def test_every_module_and_class_says_what_it_is():
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}
    assert [
        (path.name, getattr(node, "name", ""))
        for path, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ] == []
