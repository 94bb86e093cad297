import shlex
import shutil

from sklearn.linear_model import Ridge

import tehbench
from tests.benchmark.runner.support import (
    assert_same_scores,
)


def test_copied_directory_reproduces_its_scores(run_study, run_command, write_text, monkeypatch):
    write_text("project/data/weight.txt", "3")
    write_text("project/code/helper.py", "OFFSET = 2")
    write_text("project/code/mean.py", "def compute(fit, sample): return fit.effect.mean()")
    write_text(
        "project/code/mine.py",
        """
        from dataclasses import dataclass
        from pathlib import Path
        import helper, tehbench
        FILES = ["../data/weight.txt"]
        @dataclass(frozen=True)
        class Mine:
            scale: float = 1
            def fit(self, data, rng):
                weight = int((Path(__file__).parent / FILES[0]).read_text())
                shift = rng.normal() * self.scale + helper.OFFSET
                predict = lambda x: weight * x[:, 0] + shift
                return tehbench.Fit(predict(data.covariates), predict=predict)
        """,
    )
    methods = [
        {"name": "project/code/mine.py", "sweep": {"scale": [1, 2]}},
        {"name": "honest", "options": {"base": "project/code/mine.py", "groups": 3}},
        {"name": lambda data, rng: rng.normal(size=data.n), "label": "a lambda"},
        {"name": "t-learner", "options": {"regressor": Ridge(5)}},
    ]
    arguments = {"metrics": "project/code/mean.py", "options": {"n": 80}, "seed": 9, "groups": 4}
    original = run_study(methods, "B,D", 2, **arguments)
    assert original.failed == 0
    shutil.move("out", "elsewhere")
    shutil.rmtree("project")
    monkeypatch.chdir("elsewhere")
    process = run_command(*shlex.split(original.manifest["command"])[1:], "--no-report", "--jobs=1")
    assert process.returncode == 0, process.stderr
    assert_same_scores(tehbench.load("reproduced"), original)
