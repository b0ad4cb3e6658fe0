"""The record of a fit's epochs, and the rules that choose one and stop early."""

from dataclasses import dataclass, field
from math import inf


@dataclass
class MemberHistory:
    """`best_epoch` counts from 1, and is the last epoch where nothing is held out."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_errors: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    best_epoch: int = 0
    last_gain_epoch: int = 0

    def record(
        self,
        loss: float,
        validation: tuple[float, ...] | None,
        min_delta: float,
        by_loss: bool = False,
    ) -> bool:
        """Add an epoch, and return whether it is the best so far. A tie goes to the later one.

        `validation` is a loss, an error and perhaps a score. A score decides, with the loss to
        break its ties. Without one the error decides, unless `by_loss`.
        """
        self.losses.append(loss)
        epoch = len(self.losses)
        curves = (self.validation_losses, self.validation_errors, self.validation_scores)
        for curve, value in zip(curves, validation or (), strict=False):
            curve.append(value)
        if validation is None or epoch == 1:
            self.best_epoch = self.last_gain_epoch = epoch
            return True
        cost, to_beat = self._cost(epoch, by_loss), self._cost(self.last_gain_epoch, by_loss)
        if cost[0] < to_beat[0] - min_delta or (cost[0] == inf and cost < to_beat):
            self.last_gain_epoch = epoch
        if cost <= self._cost(self.best_epoch, by_loss):
            self.best_epoch = epoch
        return self.best_epoch == epoch

    def out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and len(self.losses) - self.last_gain_epoch >= patience

    def _cost(self, epoch: int, by_loss: bool) -> tuple[float, ...]:
        if self.validation_scores:
            return -self.validation_scores[epoch - 1], self.validation_losses[epoch - 1]
        return ((self.validation_losses if by_loss else self.validation_errors)[epoch - 1],)


History = MemberHistory  # Its name in the first release's pickles.
