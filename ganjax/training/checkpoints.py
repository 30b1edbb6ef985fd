"""A stage's Orbax checkpoints: asynchronous, atomic, checked when read, and restorable on any devices."""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
import tensorstore
from orbax.checkpoint import checkpoint_managers as policies

from ganjax import weights
from ganjax.training import hosts
from ganjax.training.state import State
from ganjax.types import Params, UserError, listing, require
from ganjax.weights.trees import map_paths

Placement = Callable[[Any], jax.sharding.Sharding]
log = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the latest two, the one with the highest merit, and those of the steps saved `for_good`."""

    def __init__(self, folder: Path) -> None:
        # Orbax warns of routine events, and logs each failure that it goes on to raise.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(2), _Marked()]),
            best_fn=lambda notes: 0,  # Orbax stores notes only if it has this
            cleanup_tmp_directories=True,
        )
        self.folder = folder
        self._manager = _Manager(folder.resolve(), options=options)

    @property
    def latest(self) -> int | None:
        return self._manager.latest_step()

    @property
    def best(self) -> tuple[float, int] | None:
        """The highest merit so far, and its step."""
        return _best({step: self._manager.metrics(step) for step in self._manager.all_steps()})

    def save(self, step: int, state: State, *, merit: float | None, for_good: bool) -> None:
        """Returns once the state is copied to the host; the files are written in the background."""
        tree = _plain(state)
        notes = {"merit": merit, "for_good": for_good, "checksum": _checksum(tree)}
        with self._writing():
            self._manager.save(step, args=ocp.args.StandardSave(tree), metrics=notes, force=True)

    def restore(self, step: int, like: State, sharding: Placement) -> State:
        """The state at a step. `like` gives the structure, and may be abstract; `sharding` places a leaf."""
        target = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding(x)), _plain(like)
        )
        try:
            hosts.on_leader(lambda: _read_through(self.folder.resolve() / str(step)))
            with hosts.in_step():
                notes = self._manager.metrics(step)
                require(notes, "its notes are damaged")
                tree = self._manager.restore(step, args=ocp.args.StandardRestore(target))
            # Orbax notices a file that is cut short, but not a changed byte among the weights.
            require(notes.get("checksum") in (None, _checksum(tree)), "its content has changed")
        except Exception as error:  # Orbax raises bare ones
            raise UserError(
                f"the checkpoint {self.folder / str(step)} cannot be read: {_cause(error)}"
            ) from error
        leaves = weights.flatten(tree)
        return map_paths(lambda path, _: leaves[path], like)

    def restore_latest(self, like: State, sharding: Placement) -> State:
        """The newest state that can be read. Newer checkpoints are moved aside, and the log says so."""
        faults: dict[int, UserError] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                state = self.restore(step, like, sharding)
            except UserError as error:
                faults[step] = error
                continue
            for damaged, fault in faults.items():
                log.warning(
                    "%s\nIt is moved to %s, and step %d serves", fault, self._set_aside(damaged), step
                )
            return state
        raise UserError(
            listing("no checkpoint is left to resume from, and nothing was changed", faults.values())
        )

    def wait(self) -> None:
        """Returns once every save is on disk."""
        with self._writing():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    def _set_aside(self, step: int) -> str:
        def move() -> str:
            place = tempfile.mkdtemp(prefix="damaged-", dir=self.folder.parent)
            return str((self.folder / str(step)).rename(Path(place, str(step))))

        moved = hosts.on_leader(move)
        self._manager.reload()
        return moved

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise UserError(
                f"cannot write a checkpoint in {self.folder}: {_cause(error)}. "
                "Those before it are kept; mend that, and run the same command to resume"
            ) from error


class _Manager(ocp.CheckpointManager):
    def metrics(self, step: int) -> Any:
        """None if the notes are damaged. Orbax would refuse to open the whole folder."""
        with contextlib.suppress(ValueError):
            notes: Any = super().metrics(step)
            return notes if notes and notes.keys() >= {"merit", "for_good"} else None


class _Marked:
    def should_preserve(self, checkpoints: Any, *, context: Any) -> list[bool]:
        notes = {checkpoint.step: checkpoint.metrics for checkpoint in checkpoints}
        _, best = _best(notes) or (None, None)
        return [step == best or not note or note["for_good"] for step, note in notes.items()]


def _plain(state: State) -> Params:
    """Nested dicts alone, so that the stored form owes nothing to classes."""
    return weights.unflatten(weights.flatten(state))


def _best(notes: dict[int, Any]) -> tuple[float, int] | None:
    return max(
        ((n["merit"], step) for step, n in notes.items() if n and n["merit"] is not None), default=None
    )


def _read_through(checkpoint: Path) -> None:
    """Raises if a file is missing or cut short. Orbax would too, with a stray traceback for each array."""
    files = {"driver": "file", "path": f"{checkpoint}/default/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    keys = store.list().result()
    require(keys, "it holds no arrays")
    for key in keys:
        store.read(key).result()


def _checksum(tree: Params) -> int:
    """The sum of every value's bits, modulo 2**32, which no placement on devices can change."""
    return int(_sum_of_bits(tree))


@jax.jit
def _sum_of_bits(tree: Params) -> jax.Array:
    def total(x: jax.Array) -> jax.Array:
        x = jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x
        return x.view(f"u{min(x.dtype.itemsize, 4)}").sum(dtype=jnp.uint32)

    return jnp.stack(list(map(total, jax.tree.leaves(tree)))).sum()


def _cause(error: BaseException) -> str:
    """The gist of the innermost error. TensorStore's run to pages, with the system's number somewhere."""
    while error.__cause__:
        error = error.__cause__
    number = re.search(r"(?:Errno |os_error_code=')(\d+)", str(error))
    return os.strerror(int(number[1])) if number else str(error).partition("\n")[0][:200]
