"""Prepared TensorFlow Datasets, read at random from ArrayRecord or TFRecord files, without TensorFlow."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ganjax.data.images import Images, OnDemand
from ganjax.data.source import digest
from ganjax.io import files, images
from ganjax.types import UserError, import_extra, require


def open(name: str, splits: Collection[str]) -> dict[str, Images]:
    """Those of the named splits that the data set has. Nothing is downloaded."""
    tfds = import_extra("tensorflow_datasets", "tfds", f"tfds:{name}")
    from tensorflow_datasets.core.read_only_builder import builder_from_files

    try:
        info = builder_from_files(name).info
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise UserError(
            f"tfds:{name} is not in TFDS_DATA_DIR (by default ~/tensorflow_datasets). To download and "
            f"prepare it, install ganjax[tfds-prepare] and run: tfds build {name} --file_format array_record"
        ) from error

    pictures = [key for key, f in info.features.items() if isinstance(f, tfds.features.Image)]
    key = next((key for key in ("image", "hr") if key in pictures), pictures[0] if pictures else None)
    require(key and (key in ("image", "hr") or len(pictures) == 1), f"tfds:{name} has no feature named image")
    undecoded = {picture: tfds.decode.SkipDecoding() for picture in pictures}
    label = dict(info.features.items()).get("label")
    classes = tuple(label.names) if isinstance(label, tfds.features.ClassLabel) else ()

    def part(split: Any) -> Images:
        records = _records(list(map(files.fetch, split.filepaths)), info.file_format.value)

        def picture(row: int) -> images.Picture:
            return images.from_array(info.features.deserialize_example_np(records[row])[key])

        count = split.num_examples
        parsed = (info.features.deserialize_example_np(records[i], decoders=undecoded) for i in range(count))
        labels = np.array([example["label"] for example in parsed], np.int32) if classes else None
        known = labels is not None and bool((labels >= 0).all())  # a hidden test set has -1
        fingerprint = digest(f"{info.full_name} {split.name} {count}")
        return Images(
            OnDemand(picture), np.arange(count), labels if known else None, classes * known, None, fingerprint
        )

    found = {split.name: part(split) for split in info.splits.values() if split.name in splits}
    require(found, f"tfds:{name} has no train, validation or test split, only {', '.join(info.splits)}")
    return found


def _records(paths: Sequence[Path], file_format: str) -> Any:
    """The serialised examples, by number."""
    if file_format == "array_record":
        from array_record.python.array_record_data_source import ArrayRecordDataSource

        return ArrayRecordDataSource([str(path) for path in paths])
    require(file_format == "tfrecord", f"{paths[0]} is {file_format}; ganjax reads array_record and tfrecord")
    return _TFRecords(paths)


class _TFRecords:
    """A record is its length (8 bytes), a checksum (4), its content, and a checksum (4)."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._places = []
        for path in paths:
            with path.open("rb") as file:
                while header := file.read(12):
                    self._places.append((path, file.tell(), length := int.from_bytes(header[:8], "little")))
                    require(file.tell() + length <= path.stat().st_size, f"{path} is cut short")
                    file.seek(length + 4, 1)

    def __getitem__(self, row: int) -> bytes:
        path, offset, length = self._places[row]
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
