import csv
from pathlib import Path

import numpy as np
import pytest

from ganjax.io import sheets


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+1", "-x", "@A1", " =1", "\tx", Path("=a.png")]
    others = ['a,"b"\nc', "é", -1, np.int8(-3), np.float32(-0.1), float("nan"), None]
    sheets.write(tmp_path / "a.csv", ["=name"], [texts, others])
    assert read(tmp_path / "a.csv") == [
        ["'=name"],
        [f"'{text}" for text in texts],
        ['a,"b"\nc', "é", "-1", "-3", "-0.1", "", ""],
    ]


def test_a_failure_leaves_the_old_file(tmp_path):
    sheets.write(tmp_path / "a.csv", ["x"], [[1]])
    with pytest.raises(ZeroDivisionError):
        sheets.write(tmp_path / "a.csv", ["x"], ([1 / i] for i in (1, 0)))
    assert read(tmp_path / "a.csv") == [["x"], ["1"]]
    assert len(list(tmp_path.iterdir())) == 1
