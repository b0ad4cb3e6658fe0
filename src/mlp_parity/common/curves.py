"""The plot of an estimator's learning curves."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.extras import require


class CurvesMixin:
    """Gives `plot_curves` to an estimator with `loss_curve_` and `validation_loss_curve_`."""

    def plot_curves(self, ax: Any = None) -> Any:
        """Plot the training and validation loss by epoch. This needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from mlp_parity import MLPRegressor
        >>> MLPRegressor(tol=1).fit([[0], [1]], [0, 1]).plot_curves().get_xlabel()
        'epoch'
        """
        check_is_fitted(self)
        training = getattr(self, "loss_curve_", None)
        if not training:
            raise ValueError("This fit has no epochs to plot: solver='lbfgs' keeps no loss curve.")
        if ax is None:
            _, ax = require("matplotlib.pyplot", "plot").subplots()
        validation = getattr(self, "validation_loss_curve_", None) or []
        for label, curve in (("training", training), ("validation", validation)):
            if curve:
                # Validation may have begun at a later warm start; both curves end together.
                ax.plot(
                    range(len(training) - len(curve) + 1, len(training) + 1), curve, label=label
                )
        positive = min([*training, *validation]) > 0
        ax.set(xlabel="epoch", ylabel="loss", yscale="log" if positive else "linear")
        ax.legend()
        return ax
