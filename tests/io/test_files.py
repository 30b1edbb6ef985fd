import shutil

from ganjax.io import files, records
from tests.systems import RUNS


def put(path, *, made_from=None):
    files.write(path, path.name.encode())
    if made_from is not None:
        sources = dict.fromkeys(made_from, records.Stamp())
        entry = records.Entry(path.name, records.Stamp.of(path), "upscale", False, "", sources)
        records.Record(path.parent).add(entry)
    return path


def test_results_and_run_folders_are_passed_over_and_counted(tmp_path):
    own = [put(tmp_path / "a.png"), put(tmp_path / "site/b.png")]
    (tmp_path / "site/config.json").write_text('{"horizons": 3}')
    put(tmp_path / "large/a.png", made_from=["../a.png"])
    put(tmp_path / "__MACOSX/a.png")
    put(shutil.copytree(RUNS / "esrgan", tmp_path / "runs/sr") / "curves.png")
    counts = {"run folder(s)": 1, "file(s) of other types": 1, "earlier result(s) of ganjax": 1}
    assert files.search(tmp_path, [".png"]) == (own, counts)


def test_a_folder_of_results_is_an_input_but_not_with_what_was_made_from_it(tmp_path):
    first = put(tmp_path / "large/a.png", made_from=["../a.png"])
    put(tmp_path / "large/larger/a.png", made_from=["../a.png"])
    assert files.find(tmp_path / "large", [".png"]) == [first]


def test_a_result_is_known_after_a_copy_and_a_torn_line_but_not_after_an_edit(tmp_path):
    put(tmp_path / "one/own.png")
    (tmp_path / "one" / records.NAME).write_text('\n{"format_version": 1, "na')
    for name in ("a.png", "b.png"):
        put(tmp_path / "one" / name, made_from=[])
    copy = shutil.copytree(tmp_path / "one", tmp_path / "two", copy_function=shutil.copyfile)
    (copy / "b.png").write_text("B.png")
    assert files.find(copy, [".png"]) == [copy / "b.png", copy / "own.png"]
