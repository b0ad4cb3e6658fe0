"""Undoing the shrinkage that averaging and early stopping leave in an ensemble's predictions.

Each correction has a prior at no change, so that a few rows move it little.
"""

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from mlp_parity.realmlp.model.ensemble import Ensemble
from mlp_parity.realmlp.model.heads import Sharpening
from mlp_parity.realmlp.training.job import RealMLPJob, Rows

# The priors' standard deviations.
_LOG_POWER_SPREAD, _SLOPE_SPREAD = 0.2, 0.05
# A class that a fold never saw must not decide the power alone.
_LEAST_PROBABILITY = 1e-4


def calibrate(model: Ensemble, mean: np.ndarray, rows: Rows, job: RealMLPJob) -> np.ndarray:
    """Fit the model's calibration to the members' held-out `mean`, and return that calibrated."""
    if isinstance(model.calibration, Sharpening):
        fit_power(model.calibration, mean, rows)
    elif not (job.score or job.has_custom_loss):  # The slope serves the squared error alone.
        fit_slope(model, mean, rows)
    return model.calibration(torch.tensor(mean)).numpy()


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


def fit_slope(model: Ensemble, values: np.ndarray, rows: Rows) -> None:
    """Stretch each target's predictions about their mean, within the range of the members'."""
    weight = np.ones((len(values), 1)) if rows.fit_weight is None else rows.fit_weight[:, None]
    centre = np.average(values, axis=0, weights=weight[:, 0])
    offsets, errors = values - centre, rows.y - values
    with np.errstate(all="ignore"):  # Constant predictions have no slope.
        leverage = weight * offsets / (weight * offsets**2).sum(axis=0)
        # Summed row by row, the variance also holds where a few large errors make the estimate.
        change, variance = (leverage * errors).sum(axis=0), ((leverage * errors) ** 2).sum(axis=0)
        slope = 1 + np.nan_to_num(change / (1 + variance / _SLOPE_SPREAD**2))
    line, heads = model.calibration, [member.head for member in model.members]
    line.std, line.mean = torch.tensor(slope), torch.tensor(centre * (1 - slope))
    line.low = torch.stack([head.low for head in heads]).amin(dim=0)
    line.high = torch.stack([head.high for head in heads]).amax(dim=0)
