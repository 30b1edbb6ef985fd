"""The files that go with recordings, such as their videos and labels, and which is whose."""

import collections
import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ganjax import jobs
from ganjax.gmvae.pose import names
from ganjax.gmvae.pose.recordings import Recording
from ganjax.io import files
from ganjax.types import PathLike, listing, require

_LABELS = re.compile(r"(?i)[ _.-](labels?|annotations?)$")
"""How the stem of a file of labels may end."""
log = logging.getLogger(__name__)


def find(given: PathLike | Sequence[PathLike], suffixes: Collection[str]) -> dict[Path, Path]:
    """The files, and those in the folders, each with the path that it was found by."""
    return {
        path: root
        for root in jobs.paths(given)
        for path in (files.find(root, suffixes) if root.is_dir() else [root])
    }


def labels(given: PathLike | Sequence[PathLike], tracks: Sequence[PathLike]) -> dict[Path, Path]:
    """As `find`. In a folder that also holds the tracks, only a file's name tells that it has labels."""
    inputs = [files.local(path).resolve() for path in tracks]
    return {
        path: root
        for path, root in find(given, (".csv", ".tsv")).items()
        if _LABELS.search(path.stem) or not any(x.is_relative_to(root.resolve()) for x in inputs)
    }


def match(recordings: Sequence[Recording], found: dict[Path, Path], what: str) -> dict[str, Path]:
    """The file for each recording that has one, by the recording's name.

    A file bears the name of the recording or of its video. Where names are alike, their folders decide.
    """
    if len(recordings) == 1 and len(found) == 1 and found.keys() == set(found.values()):
        return {recordings[0].name: next(iter(found))}
    by_name = collections.defaultdict(list)
    for x in recordings:
        for name in {x.name, x.path.stem, names.plain_stem(x.path.stem), names.video_stem(x.path.stem)}:
            by_name[names.fold(name)].append(x)

    offers = collections.defaultdict(list)
    for path in found:
        stem = _LABELS.sub("", path.stem)
        exact = by_name[names.fold(stem)]
        closeness = {
            x: len(_folders(x.path) & _folders(path))
            for x in exact or by_name[names.fold(names.video_stem(stem))]
        }
        owners = [x for x in closeness if closeness[x] == max(closeness.values())]
        require(
            len({names.source(x.path) for x in owners}) < 2,
            listing(f"{path} fits all of these; give it the name of one", [x.name for x in owners]),
        )
        for x in owners:
            offers[x.name].append(((bool(exact), closeness[x]), path))
    require(
        offers,
        f"none of the {len(found)} file(s) of {what} is named like a recording, such as {recordings[0].name}",
    )
    for name, own in offers.items():
        best = [path for fit, path in own if fit == max(own)[0]]
        require(len(best) == 1, listing(f"{name} fits all of these {what}; give only one", best))
    if without := [x.name for x in recordings if x.name not in offers]:
        log.warning(listing(f"no {what} were found for", without))
    return {name: max(own)[1] for name, own in offers.items()}


def _folders(path: Path) -> set[str]:
    return set(map(names.fold, path.resolve().parent.parts))
