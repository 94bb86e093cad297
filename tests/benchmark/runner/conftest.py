import pytest


@pytest.fixture
def gated_method(write_text):
    """A noisy method that, from each worker's fourth fit on, waits for the file `gate`."""
    return write_text(
        "gated.py",
        """
        import itertools, os, time
        calls = itertools.count()
        def fit(data, rng):
            if next(calls) >= 3:
                open(f"waiting{os.getpid()}", "w").close()
                while not os.path.exists("gate"):
                    time.sleep(0.02)
            return data.covariates[:, -2] + rng.normal(size=data.n) + int(os.getenv("SHIFT", 0))
        """,
    )
