import importlib
import shutil
import subprocess
import sys

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tehbench.plugins import configure_method
from tehbench.plugins.fingerprint import Fingerprint
from tehbench.plugins.sources import BUILT_IN_DIRECTORIES, find_source_files

SCALARS = st.integers(0, 99) | st.sampled_from([0.2, 0.25, 1.0, True, None, "", "1", "list", b"1"])
OPTION_VALUES = st.recursive(
    SCALARS,
    lambda items: st.lists(items) | st.tuples(items) | st.dictionaries(SCALARS, items),
    max_leaves=4,
)


@given(OPTION_VALUES, OPTION_VALUES)
@example([0.2, 55], [0.25, 5])
@example([1, 23], [12, 3])
@example([[1], 2], [[1, 2]])
@settings(max_examples=300)
def test_distinct_options_have_distinct_digests(first, second):
    assert (Fingerprint(first).digest == Fingerprint(second).digest) == (
        repr(first) == repr(second)
    )


def test_digest_follows_imports_and_declared_files_but_not_location(write_text):
    write_text("a/mine.py", "from lib.deep import f\nFILES = ['w.txt']\ndef fit(data, rng): pass")
    write_text("a/lib/__init__.py", "")
    write_text("a/lib/deep.py", "from .deeper import f")
    files = [write_text("a/lib/deeper.py", "f = 1"), write_text("a/w.txt", "1")]
    digests = [configure_method("a/mine.py").fingerprint.digest]
    write_text("a/unrelated.py", "x = 1")
    shutil.copytree("a", "b")
    assert configure_method("b/mine.py").fingerprint.digest == digests[0]
    for file in files:
        write_text(file, "f = 2")
        digests.append(configure_method("a/mine.py").fingerprint.digest)
    assert len(set(digests)) == 3


def test_plugin_depends_only_on_the_built_in_code_that_it_uses(write_text, tmp_path):
    write_text(
        "mine.py",
        "import tehbench\ndef fit(data, rng):\n    return tehbench.TLearner().fit(data, rng)",
    )
    files = find_source_files(tmp_path / "mine.py", "", tmp_path)
    directory = BUILT_IN_DIRECTORIES["tehbench.methods"]
    assert directory / "adapters" / "learners.py" in files
    assert not {path.parent.name for path in files} & {"bart", "latent", "metrics"}


def test_notebook_code_has_one_digest_until_it_changes(write_text):
    def compute_digests(shift, docstring=""):
        write_text(
            "notebook.py",
            f"""
            from dataclasses import dataclass
            import numba, tehbench
            from sklearn.linear_model import Ridge
            from tehbench.plugins import configure_method
            SHIFT = {shift}
            @numba.njit
            def shift_values(values):
                {docstring}
                return values + SHIFT
            @dataclass(frozen=True)
            class Mine:
                kinds: frozenset = frozenset("abc")
                def fit(self, data, rng):
                    return shift_values(data.outcome)
            for method in (Mine, lambda data, rng: Mine(), tehbench.SLearner(Ridge(SHIFT))):
                print(configure_method(method).fingerprint.digest)
            """,
        )
        return subprocess.check_output([sys.executable, "notebook.py"], text=True).split()

    first = compute_digests(1)
    assert compute_digests(1, "'A docstring.'") == first
    assert not set(compute_digests(2)) & set(first)


def test_reinstalled_package_has_another_digest(write_text, monkeypatch):
    write_text("site-packages/installed/__init__.py", "def fit(data, rng): pass")
    monkeypatch.syspath_prepend("site-packages")
    method = importlib.import_module("installed").fit
    digests = set()
    for value in (1, 2, 1):
        write_text("site-packages/installed/values.py", f"VALUE = {value}")
        digests.add(configure_method(method).fingerprint.digest)
    assert len(digests) == 2
