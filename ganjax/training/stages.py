"""A whole run: check everything, then train each stage from the model of the one before."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from ganjax.data.mixture import Mixture
from ganjax.data.source import Source
from ganjax.training import hosts, run_folder
from ganjax.training.checkpoints import Checkpoints
from ganjax.training.loop import StageRun
from ganjax.training.recipe import Recipe, Splits, Stage, UsesFrozen
from ganjax.training.run_folder import INIT, MODEL, Record
from ganjax.training.writers import FolderWriter, Writer
from ganjax.types import PathLike, PyTree, UserError, require
from ganjax.weights import Model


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
    data = recipe.task.open(recipe.data, recipe.validation)
    if mix:
        parts = {recipe.data: data} | {spec: recipe.task.open(spec, None) for spec in mix}
        mixture = Mixture({spec: part.train for spec, part in parts.items()}, shares)
        data = Splits(mixture, " + ".join(part.fingerprint for part in parts.values()), data.held_out)
    return data, frozen


def run(
    recipe: Recipe, folder: Path, load: Callable[[PathLike], Model], writers: Sequence[Writer] = ()
) -> Model:
    """Trains or resumes the recipe in the folder, and returns the last stage's model.

    In a cluster, every process calls this with the same recipe and folder.
    """
    stages = [stage for stage in recipe.stages if stage.steps]
    with contextlib.ExitStack() as stack:
        with hosts.in_step():
            data, frozen = prepare(recipe)
            claim = stack.enter_context(run_folder.claim(folder)) if hosts.leads() else None
            record = Record.settle(folder, recipe, data)
            init = folder / INIT if (folder / INIT).exists() else recipe.init
            model = None if recipe.init is None or init is None else load(init)
            if not (folder / run_folder.CONFIG).exists():
                _rehearse(stages, data.train, model)
        with hosts.in_step():
            if hosts.leads():
                record.write(folder)
                if model and not (folder / INIT).exists():
                    model.save(folder / INIT)  # the original may move or change before a resumption
        with hosts.in_step():
            require((folder / run_folder.CONFIG).exists(), f"{folder} is not shared by all hosts")
            Record.settle(folder, recipe, data)  # refuses a host whose settings or data are not the leader's

        checkpoints = {
            stage.name: stack.enter_context(
                contextlib.closing(Checkpoints(folder / stage.name / "checkpoints"))
            )
            for stage in stages
        }
        lengths = record.lengths
        offsets = {name: sum(list(lengths.values())[:i]) for i, name in enumerate(lengths)}
        reached = max((offsets[name] + c.latest for name, c in checkpoints.items() if c.latest), default=0)
        with hosts.in_step():
            if hosts.leads():
                writers = (stack.enter_context(contextlib.closing(FolderWriter(folder, reached))), *writers)
            else:
                writers = ()

        for stage in stages:
            name = stage.name
            if reached > offsets[name] + lengths[name]:
                model = load(folder / name / MODEL)
                continue
            model = StageRun(
                recipe,
                stage,
                data,
                frozen[name],
                offset=offsets[name],
                steps=lengths[name],
                horizon=record.horizons[name],
                checkpoints=checkpoints[name],
                model_files=(folder / name / MODEL, folder / MODEL),
                writers=writers,
                owns_folder=lambda: claim is None or claim.compromise is None,
            ).train(model)
        for writer in writers:
            writer.flush()
    assert model is not None
    return model


def _check_batch_size(size: int, stage: Stage) -> None:
    devices, parts = jax.device_count(), getattr(stage.method, "micro_batches", 1)
    among = f"{devices} device(s) and {parts} micro-batch(es)"
    require(size % (devices * parts) == 0, f"batch_size {size} does not divide among {among}")


def _rehearse(stages: Sequence[Stage], data: Source, model: Model | None) -> None:
    """Starts every stage on shapes alone, so that a late stage's misfit shows now and not in a day."""

    def start_all(key: jax.Array) -> None:
        start = model
        for stage in stages:
            start = stage.method.export(stage.method.init(key, data, start), data)

    jax.eval_shape(start_all, jax.random.key(0))
