import pytest

from tehbench.core.hashing import hash_file_content


@pytest.mark.parametrize(
    ("name", "first", "second", "is_same"),
    [
        (
            "a.py",
            "def f():\n  return 1",
            '"""A."""\n\n# B.\ndef f():\n    "C."\n    return 1  # D.',
            True,
        ),
        ("a.py", "try: 1\nexcept: \n def f(): 'A.'; x", "try: 1\nexcept: \n def f(): x", True),
        ("a.py", "x = '# a'", "x = '# b'", False),
        ("a.py", "x = 1", "x = 1.0", False),
        ("a.R", "x <- 1\ny <- 2", "# It's new.\nx <- 1  # A.\r\n\r\ny <- 2\n", True),
        ("a.R", "x <- '# a'", "x <- '# b'", False),
        ("a.R", 'x <- "\\" # a"', 'x <- "\\" # b"', False),
        ("a.R", 'x <- r"(" # a)"', 'x <- r"(" # b)"', False),
        ("a.R", "x %#% a", "x %#% b", False),
        ("a.R", "x\n-1", "x-1", False),
        ("a.csv", "# a", "# b", False),
    ],
)
def test_digest_ignores_only_comments_and_docstrings(name, first, second, is_same):
    assert (
        hash_file_content(name, first.encode()) == hash_file_content(name, second.encode())
    ) == is_same
