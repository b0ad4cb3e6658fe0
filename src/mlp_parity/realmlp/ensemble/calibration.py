"""The last map of an ensemble's predictions: a temperature, or the range of the targets."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.model.heads import Sharpening
from mlp_parity.realmlp.training.job import Rows

# The standard deviation of a prior at no change, so that a few rows move the power little.
_LOG_POWER_SPREAD = 0.2
# A class that a fold never saw must not decide the power alone.
_LEAST_PROBABILITY = 1e-4


def calibrate(model: Ensemble, blend: np.ndarray, rows: Rows) -> np.ndarray:
    """Fit the model's calibration to the members' held-out `blend`, and return that calibrated."""
    if isinstance(model.calibration, Sharpening):
        fit_power(model.calibration, blend, rows)
    else:
        heads = [member.head for member in model.members]
        model.calibration.low = torch.stack([head.low for head in heads]).amin(dim=0)
        model.calibration.high = torch.stack([head.high for head in heads]).amax(dim=0)
    return model.calibration(torch.from_numpy(blend)).numpy()


def fit_power(sharpening: Sharpening, probabilities: np.ndarray, rows: Rows) -> None:
    """Choose the power by the log loss."""
    values, truth = torch.tensor(probabilities), (np.arange(len(rows.y)), rows.y)

    def cost(log_power: float) -> float:
        sharpening.power.fill_(np.exp(log_power))
        right = sharpening(values).numpy()[truth]
        log_loss = np.average(-np.log(right + _LEAST_PROBABILITY), weights=rows.fit_weight)
        return len(right) * log_loss + (log_power / _LOG_POWER_SPREAD) ** 2 / 2

    best = minimize_scalar(cost, bounds=(-1, 1), options={"xatol": 1e-3})
    sharpening.power.fill_(np.exp(best.x))
