"""A run folder's claim, and its record of what is being trained."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ganjax import config
from ganjax.io import claims, files
from ganjax.training import digests, migrations
from ganjax.training.recipe import Recipe, Splits
from ganjax.types import UserError, listing, require

FORMAT_VERSION = 2
CONFIG, MODEL, INIT = "config.json", "model.safetensors", "init.safetensors"


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[Callable[[], bool]]:
    """Holds a new folder or a run's for this process, and yields what says whether it still does."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            names = files.names(folder)
            foreign = CONFIG not in names and any(
                x[0] != "." and not x.endswith((".log", ".out")) for x in names
            )
            require(
                not foreign, f"{folder} holds other files and is not a run folder; choose a new or empty one"
            )
            holds = stack.enter_context(claims.claim(folder))
        except OSError as error:
            raise UserError(f"cannot use {folder} as a run folder: {error.strerror or error}") from error
        yield holds


def has_begun(folder: Path) -> bool:
    """Whether the folder's run has saved anything. Until it has, any settings may take its place."""
    if not files.fetch(folder / CONFIG, folder=False).exists():
        return False
    read(folder / CONFIG)  # another program's file of that name is refused
    return any(any(files.stored(folder).glob(x)) for x in (MODEL, f"*/{MODEL}", "*/checkpoints/*[0-9]"))


@dataclasses.dataclass(frozen=True)
class Record:
    """The content of config.json."""

    recipe: str
    settings: dict[str, Any]
    data_fingerprint: str
    horizons: dict[str, int]
    """Each stage's length when the run began."""
    steps: int
    """The run's length now. Any excess over the horizons belongs to the last stage."""
    code: dict[str, str] = dataclasses.field(default_factory=dict)
    """A digest for each setting that is the user's own code, or a closure."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def of(cls, recipe: Recipe, data: Splits) -> "Record":
        """The record of a new run."""
        lengths = recipe.lengths(len(data.train))
        settings, code = config.flat(recipe), digests.of_settings(recipe)
        return cls(recipe.name, settings, data.fingerprint, lengths, sum(lengths.values()), code)

    @classmethod
    def continued(cls, folder: Path, recipe: Recipe, data: Splits) -> "Record":
        """The record of the folder's run, taken further. A change to that run is refused."""
        stored = read(folder / CONFIG).migrated(recipe)
        if recipe.init and Path(recipe.init).resolve() == Path(files.shown(folder / INIT)).resolve():
            recipe = dataclasses.replace(recipe, init=stored.settings["init"])
        record = cls.of(recipe, data)
        changes = config.differences(stored.settings, recipe)
        changes += [
            f"{name}: its code, or a value that it uses" for name in digests.changed(stored.code, record.code)
        ]
        if stored.recipe != recipe.name:
            changes = [f"recipe: {stored.recipe} -> {recipe.name}"]
        if stored.data_fingerprint != data.fingerprint:
            changes.append(
                f"data: it is not what the run was trained on and scored with ({stored.settings['data']})"
            )
        if record.steps < stored.steps:
            changes.append(f"steps: {stored.steps} -> {record.steps}; a run can only be lengthened")
        require(not changes, listing(f"{folder} holds a different run. Use another folder, or undo", changes))
        return dataclasses.replace(record, horizons=stored.horizons)

    def migrated(self, recipe: Recipe) -> "Record":
        """The record in today's format. The recipe tells which methods its settings belong to.

        It also tells the order of the stages, which a tool that sorts the keys of JSON files has lost.
        """
        is_current, names = self.format_version == FORMAT_VERSION, [stage.name for stage in recipe.stages]
        settings = self.settings if is_current else migrations.from_version_1(self.settings, recipe)
        order = sorted(self.horizons, key=names.index) if {*self.horizons} <= {*names} else self.horizons
        horizons = {name: self.horizons[name] for name in order}
        return dataclasses.replace(self, settings=settings, horizons=horizons, format_version=FORMAT_VERSION)

    @property
    def lengths(self) -> dict[str, int]:
        *earlier, (last, _) = self.horizons.items()
        return {**dict(earlier), last: self.steps - sum(steps for _, steps in earlier)}

    def write(self, folder: Path) -> None:
        files.write(folder / CONFIG, json.dumps(dataclasses.asdict(self), indent=2).encode())


def read(path: Path) -> Record:
    """The record in a run's config.json."""
    require(
        files.fetch(path, folder=False).is_file(),
        f"{path}: no such file, so {path.parent} is not a run folder",
    )
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        require(isinstance(version, int), f"format_version must be a whole number, not {version!r}")
        require(
            version in (1, FORMAT_VERSION), f"it has format version {version!r}; upgrade ganjax to open it"
        )
        record = Record(**fields)
        for count in (record.steps, *record.horizons.values()):
            require(isinstance(count, int), f"a count of steps must be a whole number, not {count!r}")
        return record
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a run configuration that this ganjax can read: {error}") from error
