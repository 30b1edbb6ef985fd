"""What trackers' names for their files say: which video a file is of, and which files repeat another."""

import collections
import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ganjax.io import tracks

VIDEO = r"\.(?:mp4|avi|mov|mkv)"
_SCORER = r"(?:DLC|DeepCut)_.*shuffle\d+(?:_(?:\d+|snapshot|detector|best-\d+|el|bx|sk|ctd|filtered))*$"
_EXPORT = r"(.+)\.\d{3}_(.+)\.analysis"  # SLEAP's project, and one of its videos
log = logging.getLogger(__name__)


def fold(name: str) -> str:
    """Without differences of case, spacing or Unicode's form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain_stem(stem: str) -> str:
    """Without what a tracker adds for a second version of the same tracks."""
    return re.sub(r"(_filtered|\.analysis)$", "", stem)


def video_stem(stem: str) -> str:
    """The likely name of the video.

    >>> [video_stem(s) for s in ("m1DLC_resnet50", "labels.000_m1.analysis", "m1.mp4.predictions")]
    ['m1', 'm1', 'm1']
    """
    if export := re.fullmatch(_EXPORT, stem):
        return export[2]
    return re.split(rf"DLC_|DeepCut_|_superanimal_|_pose_est_v|{VIDEO}\.|\.predictions", plain_stem(stem))[0]


def source(path: Path) -> Path:
    """The same for files that are surely of one video, as when two of DeepLabCut's networks analysed it."""
    if path.suffix.lower() not in tracks.SUFFIXES:
        return path.absolute()
    return path.absolute().parent / (re.sub(_SCORER, "", plain_stem(path.stem)) or path.stem)


def without_copies(paths: Sequence[Path]) -> list[Path]:
    """One file of each analysis. Trackers write it in several formats, and again once it is filtered."""
    versions = collections.defaultdict(list)
    for path in paths:
        known = path.suffix.lower() in tracks.SUFFIXES
        versions[path.parent.resolve(), plain_stem(path.stem) if known else path.name].append(path)
    exported = {(p.parent.resolve(), m[1]): p for p in paths if (m := re.fullmatch(_EXPORT, p.stem))}

    def preference(path: Path) -> tuple[bool, int]:  # unfiltered, so that all recordings are smoothed alike
        return path.stem.endswith("_filtered"), tracks.SUFFIXES.index(path.suffix.lower())

    copies: dict[Path, Path] = {}
    for analysis, alike in versions.items():
        best = exported.get(analysis) or (min(alike, key=preference) if alike[1:] else alike[0])
        copies |= {path: best for path in alike if path != best}
    if copies:
        copy, best = next(iter(copies.items()))
        log.info("%d file(s) repeat another and are not read, as %s does %s", len(copies), copy, best.name)
    return [path for path in paths if path not in copies]


def distinct(paths: Sequence[Path]) -> list[str]:
    """Stems; where two are alike, with the suffix or the folder, or failing that a number."""
    forms = [(p.stem, f"{p.stem}_{p.suffix[1:]}", f"{p.absolute().parent.name}_{p.stem}") for p in paths]
    counts = collections.Counter(["summary", *(fold(form) for choices in forms for form in choices)])
    names = []
    for number, choices in enumerate(forms, 1):
        name = next((form for form in choices if counts[fold(form)] == 1), None)
        while name is None or (name not in choices and fold(name) in counts):
            name = f"{name or choices[0]}_{number}"
        counts[fold(name)] += 1
        names.append(name)
    return names
