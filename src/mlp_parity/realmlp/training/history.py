"""The record of a fit's epochs, and the rules that choose one and stop early."""

from dataclasses import dataclass, field


@dataclass
class MemberHistory:
    """`best_epoch` counts from 1, and is the last epoch where nothing is held out."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_errors: list[float] = field(default_factory=list)
    best_epoch: int = 0
    last_gain_epoch: int = 0

    def record(
        self,
        loss: float,
        validation: tuple[float, float] | None,
        min_delta: float,
        by_loss: bool = False,
    ) -> bool:
        """Add an epoch, and return whether it is the best so far. A tie goes to the later one.

        `validation` is a loss and an error. The error decides, unless `by_loss`.
        """
        self.losses.append(loss)
        epoch = len(self.losses)
        scores = self.validation_losses if by_loss else self.validation_errors
        if validation is not None:
            self.validation_losses.append(validation[0])
            self.validation_errors.append(validation[1])
            if epoch == 1 or scores[-1] < scores[self.last_gain_epoch - 1] - min_delta:
                self.last_gain_epoch = epoch
        if validation is None or epoch == 1 or scores[-1] <= scores[self.best_epoch - 1]:
            self.best_epoch = epoch
        return self.best_epoch == epoch

    def out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and len(self.losses) - self.last_gain_epoch >= patience
