"""Ending training when a score stops improving."""

import dataclasses
import math
from typing import Self


@dataclasses.dataclass(frozen=True)
class EarlyStopping:
    """Counts evaluations since the lowest loss.

    >>> stopping = EarlyStopping(patience=2)
    >>> [(stopping := stopping.update(loss)).exhausted for loss in (3.0, 1.0, 2.0, 1.5)]
    [False, False, False, True]
    """

    patience: float
    lowest: float = math.inf
    waited: int = 0

    def update(self, loss: float) -> Self:
        """The count after one more evaluation."""
        if loss < self.lowest:
            return dataclasses.replace(self, lowest=loss, waited=0)
        return dataclasses.replace(self, waited=self.waited + 1)

    @property
    def exhausted(self) -> bool:
        return self.waited >= self.patience
