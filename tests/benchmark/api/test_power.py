import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tehbench
from tehbench import InputError
from tehbench.core.outputs import LEDGER_NAME

COLUMNS = {"treatment": "arm", "outcome": "cost", "covariates": "age,weight"}


STORED_RUN = Path(__file__).parents[1] / "stored" / "format-1"


def fit_noise(data, rng):
    return rng.normal(size=data.n)


def test_large_subgroup_is_found_and_the_run_resumes(trial_table, capsys):
    keywords = {"methods": ["bart", fit_noise], "sizes": [-3000], "modifier": "age", "share": 0.3}
    keywords |= {"options": {"trees": 20, "draws": 100}, "replicates": 2, "jobs": 1, **COLUMNS}
    result = tehbench.power(trial_table, out="out", **keywords)
    assert result.overview.to_numpy().tolist() == [["bart", 0, 1], ["fit_noise", 0, 0]]
    assert result.ranking["is_tied"].to_dict() == {"bart": True, "fit_noise": False}
    assert result.curve["detected"].iloc[-1] == 1
    pd.testing.assert_frame_equal(pd.read_csv("out/power.csv"), result.curve)
    assert Path("out/run/scores.csv").is_file()

    def assert_resumes_only_with_the_same_data():
        with pytest.raises(InputError, match="`overwrite=True`"):
            tehbench.power(trial_table.head(100), out="out", **keywords)
        capsys.readouterr()
        tehbench.power(trial_table, out="out", **keywords)
        assert "0 fits to do" in capsys.readouterr().err

    assert_resumes_only_with_the_same_data()
    # Version 0.1 wrote no ledger, another digest, and n = None among the settings.
    Path("out", LEDGER_NAME).unlink()
    Path("out/run/question.txt").write_text("0")
    page = Path("out/report.html").read_text(encoding="utf-8")
    page = re.sub(r"<pre>tehbench \S+", "<pre>tehbench 0.1.0", page)
    Path("out/report.html").write_text(page.replace("\nmethods", "\nn = None\nmethods"), "utf-8")
    assert_resumes_only_with_the_same_data()


def test_run_of_version_0_1_is_extended(trial_table):
    shutil.copytree(STORED_RUN, "out/run")
    tehbench.power(
        trial_table, methods=[fit_noise], sizes=1, replicates=1, jobs=1, out="out", **COLUMNS
    )
    assert set(pd.read_csv("out/run/scores.csv")["method"]) == {"fit_noise"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": {"n": 5000}}, "Use `n=5000`"),
        ({"options": {"noise": 2}}, "Unknown option 'noise'"),
        ({"covariates": "all", "modifier": "site"}, "such as 'site=north'"),
    ],
)
def test_ineffective_keyword_is_rejected(trial_table, keywords, message):
    with pytest.raises(InputError, match=message):
        tehbench.power(trial_table, **COLUMNS | keywords)
