"""The rules on outputs: which files a command may replace, and which it need not make again."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ganjax import config
from ganjax.io import buckets, files, records
from ganjax.io.records import Entry, Record, Stamp
from ganjax.jobs.sources import Source, Sources, Stamps
from ganjax.types import PathLike, UserError, listing, require

_RUN_FILES = (files.RUN_CONFIG, "model.safetensors", "init.safetensors", "metrics.jsonl", "curves.png")
_MOST_LISTED = 10
_INPUT = "choose another output, since it would overwrite these inputs"
_RUN = "choose another output, since these names belong to a training run"
_NO_FILE = "choose another output, since these are not files"
_READ_ONLY = "choose another output, since these files are read-only"
_OTHER_JOB = "choose another output, since these files belong to another job"
_FOREIGN = "choose another output, or give --overwrite to replace these files, which ganjax did not write"
_OTHER_INPUT = "choose another output, or give --overwrite to replace these results of other inputs"
_IN_THE_WAY = "choose another output, or move these files, which would pass for some of the new results"


def digest(*settings: Any) -> str:
    """A short name for some settings, for `Output`."""
    return hashlib.sha256(json.dumps(config.describe(settings)).encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True, eq=False)
class Output:
    path: Path
    sources: Sequence[Source] = ()
    """The inputs that it is made from."""
    settings: str | None = None
    """The `digest` of all else that its content depends on. Without one it is never current."""
    named: bool = False
    """Whether the user named it in full. Otherwise ganjax derived the name."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", files.copy_of(self.path) or self.path)


class Outputs:
    """One command's outputs. `plan` them before any work, and `write` those that are not current.

    Without the name of a command, they are not recorded.
    """

    def __init__(self, command: str | None, *, overwrite: bool = False) -> None:
        self.command, self.overwrite = command, overwrite
        self.stamps = Stamps()
        self._record = functools.cache(lambda x: (_BucketRecord if files.bucket_key(x) else Record)(x))
        self._in_bucket = functools.cache(buckets.entries)
        self._fetched: set[str] = set()
        self._run_around = functools.cache(_run_around)
        self._inputs: set[tuple[int, int] | None] = set()
        self._cleared: set[Path] = set()
        """Files that a plan has found may be replaced or removed."""
        self._outdated: list[Path] = []
        self._lock = threading.Lock()

    def plan(
        self, outputs: Collection[Output], inputs: Iterable[Path] = (), earlier: Iterable[Path] | None = None
    ) -> list[Output]:
        """The outputs that are not current. If one breaks a rule, all are refused.

        The results that they make outdated are removed when the first is written, so old and new never mix.

        Args:
            inputs: the files that the command reads, beside the outputs' sources.
            earlier: for outputs that form one whole, every file there that looks like part of such a whole.
                None of those outlasts the first write, unless it is one of the outputs and is current.
        """
        sources = Sources({source for output in outputs for source in output.sources}, self.stamps)
        self._inputs |= {_identity(path) for path in (*inputs, *sources.members) if isinstance(path, Path)}
        due = [output for output in outputs if not self.current(output)]
        present = list(filter(self.exists, due))
        leftovers = sorted(set(earlier or ()) - {output.path for output in outputs})
        _refuse(
            {x.path: self._objection(x) for x in due if x.path not in self._cleared}
            | {x: self._objection_to_removing(x, sources) for x in leftovers if x not in self._cleared}
        )
        for folder in sorted({self._real(output.path).parent for output in due}):
            _check_writable(folder)
            files.remove_abandoned(folder)
            if (lines := self._record(folder).compacted()) is not None:
                files.write(self._record(folder).path, lines)
        self._cleared |= {*leftovers, *(output.path for output in present)}
        self._outdated = leftovers[::-1] + [
            output.path for output in present if earlier is not None or self._can_be_remade(output)
        ]
        return due

    def exists(self, output: Output) -> bool:
        """Whether something has the output's name already."""
        self._fetch(output.path)
        return os.path.lexists(output.path)

    def current(self, output: Output) -> Entry | None:
        """The file's entry, if it already holds what the output would."""
        entry = self._made_alike(output)
        return entry if entry and self.stamps.same(entry, output.sources) else None

    def unchanged(self, output: Output) -> tuple[set[Source], Any]:
        """The sources whose part of the file still holds, and the note that it was written with."""
        if not (entry := self._made_alike(output)):
            return set(), None
        folder = self._real(output.path).parent
        stamps = ((source, entry.sources.get(self.stamps.key(source, folder))) for source in output.sources)
        return {source for source, stamp in stamps if stamp and self.stamps.holds(source, stamp)}, entry.note

    @contextlib.contextmanager
    def write(self, output: Output, note: Any = None, *, durable: bool = True) -> Iterator[Path]:
        """Yields a path to write at. If the block succeeds, that file is recorded and becomes the output."""
        replaces = self.exists(output)
        if replaces and output.path not in self._cleared:  # it has come since the plan
            _refuse({output.path: self._objection(output)})
        path = self._real(output.path)
        sources = {self.stamps.key(source, path.parent): self.stamps.of(source) for source in output.sources}
        with files.atomic(path, durable=durable, suffix=output.path.suffix) as temporary:
            try:
                yield temporary
            except UserError as error:
                raise UserError(str(error).replace(str(temporary), str(output.path))) from error
            stamp = Stamp.of(temporary)
            if replaces:
                with contextlib.suppress(OSError):  # some disks have no permissions
                    shutil.copymode(path, temporary)
            with self._lock:
                while self._outdated:
                    if (outdated := self._outdated.pop()) != output.path:
                        files.remove(outdated)
                if self.command:
                    facts = (stamp, self.command, output.named, output.settings, sources, note)
                    self._record(path.parent).add(Entry(path.name, *facts))

    def _fetch(self, path: Path) -> None:
        """In a bucket, the rules are applied to a copy of the file that has the output's name now."""
        if (key := files.bucket_key(path)) and key not in self._fetched:
            folder, _, name = key.rpartition("/")
            require(folder, f"gs://{key} is a bucket, not a file")
            buckets.download(self._in_bucket(folder).get(name), path)
            self._fetched.add(key)

    def _objection(self, output: Output) -> str | None:
        if (objection := self._protection(output.path)) or self.overwrite or not self.exists(output):
            return objection
        entry = self._entry(output.path)
        if output.named:
            return _OTHER_JOB if entry and not entry.named else None
        if entry is None:
            return _FOREIGN
        sources, folder = Sources(output.sources, self.stamps), self._real(output.path).parent
        return None if entry.command == self.command and sources.include(entry, folder) else _OTHER_INPUT

    def _objection_to_removing(self, path: Path, sources: Sources) -> str | None:
        entry = self._entry(path)
        if entry is None or entry.named or entry.command != self.command:
            return _IN_THE_WAY
        permitted = self.overwrite or sources.include(entry, self._real(path).parent)
        return self._protection(path) or (None if permitted else _OTHER_INPUT)

    def _protection(self, path: Path) -> str | None:
        """The objections that `overwrite` does not lift."""
        real = self._real(path)
        if run := self._run_around(real.parent):
            first = real.relative_to(run[0]).parts[0]
            if first in (*_RUN_FILES, *run[1]) or first.startswith("events.out.tfevents."):
                return _RUN
        if (identity := _identity(real)) is None:
            return None
        if identity in self._inputs:
            return _INPUT
        if not real.is_file():
            return _NO_FILE
        return None if real.stat().st_mode & 0o222 and os.access(real, os.W_OK) else _READ_ONLY

    def _can_be_remade(self, output: Output) -> bool:
        """Whether the file is a result of the very same inputs, so that removing it loses nothing."""
        entry = self._entry(output.path)
        return bool(entry and not output.named and self.stamps.same(entry, output.sources))

    def _made_alike(self, output: Output) -> Entry | None:
        entry = self._entry(output.path) if output.settings else None
        return entry if entry and (entry.command, entry.settings) == (self.command, output.settings) else None

    def _entry(self, path: Path) -> Entry | None:
        self._fetch(path)
        real = self._real(path)
        return self._record(real.parent).entry(real.name)

    def _real(self, path: Path) -> Path:
        """Where writing to the path lands. As with `cp`, a link is written through."""
        linked = os.path.islink(path)  # noqa: PTH114  (unlike pathlib, it takes a name that is too long)
        return Path(os.path.realpath(path)) if linked else self.stamps.real_folder(path.parent) / path.name


def reserve(
    path: PathLike, inputs: Iterable[Path] = (), *, command: str | None = None
) -> contextlib.AbstractContextManager[Path]:
    """Checks one file that is named in full now, and gives the context to `write` it in later."""
    outputs, output = Outputs(command), Output(files.local(path), named=True)
    outputs.plan([output], inputs)
    return outputs.write(output)


class _BucketRecord(Record):
    def __init__(self, folder: Path) -> None:
        for name in (records.NAME, records.FOLDER):
            files.fetch(folder / name)
        super().__init__(folder)

    def append(self, entry: Entry) -> None:
        """A file for each line, which replaces only that of the same name and content."""
        name = hashlib.sha256(ascii((entry.name, entry.stamp.checksum)).encode()).hexdigest()
        files.write(self.folder / records.FOLDER / name, entry.line())


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for two names of one file, and None if there is none."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


def _run_around(folder: Path) -> tuple[Path, list[str]] | None:
    """The run folder that is or holds this one, and its stages."""
    return next(
        ((run, stages) for run in (folder, *folder.parents) if (stages := files.run_stages(run))), None
    )


def _check_writable(folder: Path) -> None:
    if key := files.bucket_key(folder):
        with files.writing(f"in {folder}"):
            buckets.check_writable(key)
        return
    nearest = next(filter(_identity, (folder, *folder.parents)))
    require(nearest.is_dir(), f"{nearest} is a file, not a folder")
    with files.writing(f"in {folder}"):
        tempfile.TemporaryFile(dir=nearest).close()


def _refuse(objections: dict[Path, str | None]) -> None:
    lists = []
    for heading in dict.fromkeys(filter(None, objections.values())):
        paths = [path for path, objection in objections.items() if objection == heading]
        more = [f"and {len(paths) - _MOST_LISTED:,} more"] * (len(paths) > _MOST_LISTED)
        lists.append(listing(heading, [*paths[:_MOST_LISTED], *more]))
    require(not lists, "\n".join(lists))
