"""The manual's examples run as written, but for fewer replicates."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import tehbench
from docs import generate_api, generate_commands, generate_options
from tehbench.cli import app

ROOT = Path(__file__).parents[1]
# A tutorial's listings depend on each other, so test_tutorial.py runs them in order.
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted(ROOT.glob("docs/*.md"))
    if not path.name.startswith("tutorial")
}
SLOW_PAGES = {"compare.md"}
MARKDOWN_FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")])
# Files and variables that examples refer to as the reader's own.
FILES = {
    "mine.jl": "",
    "mine.py": "def fit(data, rng): return data.covariates[:, 0]",
    "dask_jobqueue.py": """
from distributed import LocalCluster
class SLURMCluster(LocalCluster):
    def __init__(self, **resources):
        super().__init__(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://",
                         host="127.0.0.1", dashboard_address=None)
    def scale(self, n=None, jobs=None): ...
    def __exit__(self, *error):
        # Dask can time out while it joins the thread pool of a worker in its own process.
        for worker in self.workers.values():
            self.sync(worker.close, executor_wait=False)
        super().__exit__(*error)
""",
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def find_blocks(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [code for language, code in blocks if language in languages]


def list_commands(page):
    lines = "".join(find_blocks(page, "bash", "")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("tehbench ")]


def is_template_page(page):
    return any(command.startswith("tehbench new-") for command in list_commands(page))


def run_command(command, *extra_arguments):
    # As in a shell, an unquoted `>` ends a word. The command then fails on the extra argument.
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    _, *arguments = lexer
    result = CliRunner().invoke(app, [*arguments, *extra_arguments], catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"


def read_prose(path):
    """Return a Markdown file's text without its fenced code blocks."""
    return re.sub(r"(?ms)^```.*?^```", "", path.read_text(encoding="utf-8"))


def list_link_targets(path):
    text = re.sub(r"`[^`\n]*`", "", read_prose(path))
    return re.findall(r"\]\((?!https?:)([^)]+)\)", text)


def list_anchors(path):
    """Return the anchors that GitHub gives to the headings. A repeated one gets a number."""
    anchors = []
    counts = Counter()
    for heading in re.findall(r"(?m)^#+ (.+)", read_prose(path)):
        text = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        anchors.append(f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor)
        counts[anchor] += 1
    return anchors


def find_broken_links(path):
    broken = []
    for target in list_link_targets(path):
        name, _, anchor = target.partition("#")
        linked = path.parent / name if name else path
        if not linked.exists() or (anchor and anchor not in list_anchors(linked)):
            broken.append(target)
    return broken


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page}-{index}")
        for page in PAGES
        for index, code in enumerate(find_blocks(page, "python", "py"))
    ],
)
def test_python_example_runs(code):
    if "dask" in code:
        pytest.importorskip("distributed")
    for name, text in FILES.items():
        Path(name).write_text(text)
    small_grid = 'scenarios="A", methods="mine.py", replicates=1, no_report=True'
    Path("example.py").write_text(code.replace("replicates=1000", small_grid), encoding="utf-8")
    subprocess.run([sys.executable, "example.py"], check=True)
    assert not any(tehbench.load(path.parent).failed for path in Path().rglob("run.sqlite"))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] if page in SLOW_PAGES else [])
        for page in PAGES
        if list_commands(page) and not is_template_page(page)
    ],
)
def test_commands_run(page):
    Path("mine.py").write_text(FILES["mine.py"])
    for command in list_commands(page):
        is_replicated = command.split()[1] in ("run", "power")
        run_command(command, *["--replicates", "1"] * is_replicated)


@pytest.mark.parametrize("page", [x for x in PAGES if is_template_page(x)])
def test_template_is_scored(page):
    commands = list_commands(page)
    if "--language r" in commands[0] and not shutil.which("Rscript"):
        pytest.skip("needs R")
    for line in commands:
        run_command(line)
    _, command, name = commands[0].split()[:3]
    scores = pd.read_csv("runs/subgroups/scores.csv")
    assert name in set(scores[command.removeprefix("new-")])
    if command == "new-method":
        # The templates are linear, and so is the truth.
        assert scores.query("method == @name and metric == 'pehe'")["value"].max() < 0.5
        assert Path("runs/subgroups/figures/figure1-concordance.png").exists()


def test_study_file_example_runs():
    (text,) = find_blocks("running-studies.md", "toml")
    Path("sweep.toml").write_text(text)
    pehe = tehbench.run("sweep.toml", jobs=1, no_report=True).table("pehe")
    assert pehe.shape == (3, 6)
    assert (pehe["D (n=800, noise=1)"] < pehe["D (n=200, noise=3)"]).iloc[1:].all()


def test_option_reference_is_current():
    expected = generate_options.render_page()
    assert PAGES["options.md"] == expected, "Run python -m docs.generate_options"


def test_command_reference_is_current():
    expected = generate_commands.render_page()
    assert PAGES["commands.md"] == expected, "Run python -m docs.generate_commands"


def test_api_reference_is_current():
    assert PAGES["api.md"] == generate_api.render_page(), "Run python docs/generate_api.py"


@pytest.mark.parametrize("name", [x for x in tehbench.__all__ if x.islower()])
def test_public_function_documents_each_parameter(name):
    function = getattr(tehbench, name)
    sections = [x for x in generate_api.parse_docstring(function) if x.kind.value == "parameters"]
    documented = {parameter.name for section in sections for parameter in section.value}
    parameters = inspect.signature(function).parameters.values()
    assert documented == {parameter.name for parameter in parameters}
    assert not [x for x in parameters if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda x: x.relative_to(ROOT).as_posix())
def test_links_resolve(path):
    assert find_broken_links(path) == []


def test_link_check_finds_missing_files_and_anchors():
    Path("other.md").write_text("# `a.b` and C\n## Twice\n## Twice\n```\n# comment\n```\n")
    valid = ["other.md", "other.md#ab-and-c", "other.md#twice-1", "#top"]
    broken = ["absent.md", "other.md#comment", "other.md#twice-2", "#bottom"]
    Path("page.md").write_text("# Top\n" + " ".join(f"[link]({x})" for x in valid + broken))
    assert find_broken_links(Path("page.md")) == broken


def test_index_links_to_every_page():
    pages = {path.name for path in ROOT.glob("docs/*.md")} - {"README.md"}
    assert pages <= set(list_link_targets(ROOT / "docs" / "README.md"))
