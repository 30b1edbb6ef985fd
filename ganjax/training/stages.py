"""A whole run: check everything, then train each stage from the model of the one before."""

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from ganjax.data.mixture import Mixture
from ganjax.data.source import Source
from ganjax.io import files
from ganjax.training import hosts, migrations, run_folder
from ganjax.training.checkpoints import Checkpoints
from ganjax.training.loop import StageRun
from ganjax.training.recipe import FollowsStages, Mixes, Recipe, Splits, Stage, UsesFrozen
from ganjax.training.run_folder import INIT, MODEL, Record
from ganjax.training.writers import FolderWriter, Writer
from ganjax.types import PathLike, PyTree, UserError, memory_advice, require
from ganjax.weights import Model

Loader = Callable[[PathLike], Model]


def prepare(recipe: Recipe) -> tuple[Splits, dict[str, PyTree]]:
    """The recipe's data, and each stage's frozen weights. Whatever cannot be had is refused here."""
    if recipe.data is None:
        raise UserError(f"the recipe {recipe.name} has no data of its own; give it some with --data")
    stages = [stage for stage in recipe.stages if stage.steps]
    for stage in stages:
        _check_batch_size(recipe.batch_size, stage)
    mix, shares = recipe.mix or (), recipe.mix_shares or ()
    require(len(mix) == len(shares), "--mix-shares must give one probability for each data set in --mix")
    require(len({recipe.data, *mix}) == len(mix) + 1, "--mix names a data set twice, or the main one")
    frozen = {s.name: s.method.load_frozen() if isinstance(s.method, UsesFrozen) else None for s in stages}
    task = recipe.task
    data = task.open(recipe.data, recipe.validation)
    if mix:
        parts = {recipe.data: data}
        for spec in mix:
            parts[spec] = task.open_more(spec, data) if isinstance(task, Mixes) else task.open(spec, None)
        mixture = Mixture({spec: part.train for spec, part in parts.items()}, shares)
        fingerprint = " + ".join(part.fingerprint for part in parts.values())
        record = tuple(entry for part in parts.values() for entry in part.record)
        data = Splits(mixture, fingerprint, data.held_out, record)
    if isinstance(task, FollowsStages):
        for stage in stages:
            task.for_stage(data, stage, None)
    return data, frozen


@memory_advice(
    "Lower --batch-size, or try --micro-batches, --remat or --shard where the recipe has them. "
    "The last two may also be added to a run that has begun"
)
def run(recipe: Recipe, folder: Path, load: Loader, writers: Sequence[Writer] = ()) -> Model:
    """Trains or resumes the recipe in the folder, and returns the last stage's model.

    In a cluster, every process calls this with the same recipe and folder.
    """
    with contextlib.ExitStack() as stack:
        with hosts.in_step():
            if run_folder.has_begun(folder):
                stored = json.loads((folder / run_folder.CONFIG).read_bytes())
                recipe = migrations.as_begun(stored["settings"], recipe.as_begun(stored["settings"]))
            data, frozen = prepare(recipe)
            claim = stack.enter_context(run_folder.claim(folder)) if hosts.leads() else None
        stages = [stage for stage in recipe.stages if stage.steps]
        record, model = _settle(recipe, data, folder, load)
        checkpoints = [
            stack.enter_context(contextlib.closing(Checkpoints(folder / stage.name / "checkpoints")))
            for stage in stages
        ]
        first = max((i for i, saved in enumerate(checkpoints) if saved.latest), default=0)
        for saved in checkpoints[first:]:
            require(
                saved.latest or not files.stored(saved.folder.with_name(MODEL)).exists(),
                f"{saved.folder.with_name(MODEL)} has no checkpoint to resume from, and training would "
                "overwrite it. To train it further, give it to a new run with --init",
            )
        model = load(folder / stages[first - 1].name / MODEL) if first else model
        lengths = list(record.lengths.values())

        for i, stage in enumerate(stages[first:], first):
            training = StageRun(
                recipe,
                stage,
                data,
                frozen[stage.name],
                start=model,
                offset=sum(lengths[:i]),
                steps=lengths[i],
                horizon=record.horizons[stage.name],
                checkpoints=checkpoints[i],
                model_files=(folder / stage.name / MODEL, folder / MODEL),
                owns_folder=claim or (lambda: True),
            )
            if i == first:  # only now is it known which checkpoint could be read, and so where the log ends
                with hosts.in_step():
                    if hosts.leads():
                        own = stack.enter_context(contextlib.closing(FolderWriter(folder, training.reached)))
                    writers = (own, *writers) if hosts.leads() else ()
            model = training.train(writers)
        for writer in writers:
            writer.flush()
    assert model is not None
    return model


def _settle(recipe: Recipe, data: Splits, folder: Path, load: Loader) -> tuple[Record, Model | None]:
    """Records the run in its folder, and gives the model that it starts from."""
    with hosts.in_step():
        begun = run_folder.has_begun(folder)
        record = Record.continued(folder, recipe, data) if begun else Record.of(recipe, data)
        copied = begun and files.stored(folder / INIT).exists()
        model = load(folder / INIT if copied else recipe.init) if recipe.init else None
        if not begun:
            _rehearse([stage for stage in recipe.stages if stage.steps], data.train, model)
    with hosts.in_step():
        if hosts.leads():
            record.write(folder)
            if model and not copied:
                model.write(folder / INIT)  # the original may move or change before a resumption
    with hosts.in_step():
        require(files.stored(folder / run_folder.CONFIG).exists(), f"{folder} is not shared by all hosts")
        Record.continued(folder, recipe, data)  # refuses a host whose settings or data are not the leader's
    return record, model


def _check_batch_size(size: int, stage: Stage) -> None:
    devices, parts = jax.device_count(), getattr(stage.method, "micro_batches", 1)
    among = f"{devices} device(s) and {parts} micro-batch(es)"
    require(size % (devices * parts) == 0, f"batch_size {size} does not divide among {among}")


def _rehearse(stages: Sequence[Stage], data: Source, model: Model | None) -> None:
    """Starts every stage on shapes alone, so that a late stage's misfit shows now and not in a day."""

    def start_all(key: jax.Array) -> None:
        start = model
        for stage in stages:
            start = stage.method.export(stage.init(key, data, start), data)

    jax.eval_shape(start_all, jax.random.key(0))
