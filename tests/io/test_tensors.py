import contextlib
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ganjax
from ganjax.io import pickles, tensors


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def saved(content, zipped):
    file = io.BytesIO()
    pytest.importorskip("torch").save(content, file, _use_new_zipfile_serialization=zipped)
    return file.getvalue()


@pytest.mark.parametrize("zipped", [True, False])
def test_tensors_are_read_and_code_is_not_run(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    base = torch.arange(24.0).reshape(4, 6)
    state = {
        "plain": base,
        "view": base[1:, ::2].T,
        "half": base.half(),
        "brain": base.bfloat16(),
        "count": torch.tensor(3),
        "parameter": torch.nn.Parameter(base * 2),
        "empty": torch.zeros(0, 3),
    }
    content = {"net": state, "hook": Touches(tmp_path / "ran"), "best": np.float64(1), "path": tmp_path}
    (tmp_path / "m.pth").write_bytes(saved(content, zipped))
    arrays, _ = tensors.read(tmp_path / "m.pth")
    assert not (tmp_path / "ran").exists()
    assert {key: value.astype(float).tolist() for key, value in arrays.items()} == {
        f"net.{key}": value.tolist() for key, value in state.items()
    }


def test_a_whole_pickled_module_is_refused_by_name(tmp_path):
    (tmp_path / "m.pth").write_bytes(saved(pytest.importorskip("torch").nn.Linear(1, 1), True))
    with pytest.raises(ganjax.UserError, match=r"linear.Linear.*state_dict"):
        tensors.read(tmp_path / "m.pth")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither"),
        (b"version https://git-lfs", "starts with b'version"),
        (pickle.dumps([1]), "not one that"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "m.pth").write_bytes(content)
    with pytest.raises(ganjax.UserError, match=message):
        tensors.read(tmp_path / "m.pth")


@settings(max_examples=200)
@given(
    st.booleans(),
    st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=3),
    st.floats(0.9, 1.1),
)
def test_damage_gives_small_arrays_or_a_message(tmp_path_factory, zipped, changes, kept):
    content = bytearray(saved({"w": pytest.importorskip("torch").ones(2, 3)}, zipped))
    for place, value in changes:
        content[int(place * len(content))] = value
    path = tmp_path_factory.getbasetemp() / "damaged.pth"
    path.write_bytes(content[: int(kept * len(content))])
    with contextlib.suppress(ganjax.UserError):
        assert sum(array.nbytes for array in tensors.read(path)[0].values()) <= len(content)


def test_a_huge_memo_index_is_refused_at_once():
    with pytest.raises(ganjax.UserError, match="damaged"):
        pickles.load(io.BytesIO(b"\x80\x02Nr\xff\xff\xff\x7f."), {})


@pytest.mark.parametrize(
    "key",
    [b")" + b"\x85" * 300_000, b")" + b"2\x86" * 60, b")q\x01" + b"0(h\x01h\x01tq\x01" * 60],
    ids=["deep", "doubled", "doubled through the memo"],
)
def test_a_key_whose_hash_would_crash_or_never_end_is_refused(key):
    with pytest.raises(ganjax.UserError, match="nested too deeply"):
        pickles.load(io.BytesIO(b"\x80\x02}" + key + b"Ns."), {})


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3),
        lambda x: st.lists(x) | st.lists(x).map(tuple) | st.dictionaries(st.tuples(st.integers()), x),
        max_leaves=12,
    ),
    st.integers(0, 5),
)
def test_plain_data_unpickles_as_python_would(value, protocol):
    assert pickles.load(io.BytesIO(pickle.dumps([value, value], protocol)), {}) == [value, value]


def test_loading_a_checkpoint_imports_no_pytorch(data):
    code = (
        "import sys, ganjax; ganjax.load(sys.argv[1]); print({'torch', 'orbax', 'optax'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, data / "sr/weights/realesr-animevideov3.pth"]
    assert subprocess.check_output(command, text=True).strip() == "set()"
