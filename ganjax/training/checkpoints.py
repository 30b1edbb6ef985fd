"""A stage's Orbax checkpoints: asynchronous, atomic, and restorable on any devices."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from ganjax import weights
from ganjax.training.state import State
from ganjax.types import Params, UserError
from ganjax.weights.trees import map_paths


class Checkpoints:
    """Keeps the latest two, the one with the highest merit, and those of the steps saved `for_good`."""

    def __init__(self, folder: Path) -> None:
        logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax warns of routine events
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(2), _Marked()]),
            best_fn=lambda notes: 0,  # Orbax stores notes only if it has this
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @property
    def latest(self) -> int | None:
        return self._manager.latest_step()

    @property
    def best(self) -> tuple[float, int] | None:
        """The highest merit so far, and its step."""
        return _best({step: self._manager.metrics(step) for step in self._manager.all_steps()})

    def save(self, step: int, state: State, *, merit: float | None, for_good: bool) -> None:
        """Returns once the state is copied to the host; the files are written in the background."""
        notes = {"merit": merit, "for_good": for_good}
        self._manager.save(step, args=ocp.args.StandardSave(_plain(state)), metrics=notes, force=True)

    def restore(self, step: int, like: State, sharding: Callable[[Any], jax.sharding.Sharding]) -> State:
        """The state at a step. `like` gives the structure, and may be abstract; `sharding` places a leaf."""
        target = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding(x)), _plain(like)
        )
        try:
            leaves = weights.flatten(self._manager.restore(step, args=ocp.args.StandardRestore(target)))
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"the checkpoint {self._manager.directory / str(step)} cannot be read; "
                f"move it away to resume from the one before. Cause: {str(error)[:200]}"
            ) from error
        return map_paths(lambda path, _: leaves[path], like)

    def wait(self) -> None:
        """Returns once every save is on disk."""
        self._manager.wait_until_finished()

    def close(self) -> None:
        self._manager.close()


def _plain(state: State) -> Params:
    """Nested dicts alone, so that the stored form owes nothing to classes."""
    return weights.unflatten(weights.flatten(state))


def _best(notes: dict[int, Any]) -> tuple[float, int] | None:
    return max(
        ((n["merit"], step) for step, n in notes.items() if n and n["merit"] is not None), default=None
    )


class _Marked:
    def should_preserve(self, checkpoints: Any, *, context: Any) -> list[bool]:
        notes = {checkpoint.step: checkpoint.metrics for checkpoint in checkpoints}
        _, best = _best(notes) or (None, None)
        return [step == best or bool(note and note["for_good"]) for step, note in notes.items()]
