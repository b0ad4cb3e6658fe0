"""What a diagnosis says: the rules, the causes found, and what was left unverified."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Rule(NamedTuple):
    expected: str
    fix: str


RULES = {
    "penalty-scale": Rule(
        "adds alpha * W / (rows in the batch) to each weight matrix's gradient",
        "use alpha / batch size as weight_decay, or add 0.5 * alpha * sum(W**2) / len(batch) "
        "to the loss",
    ),
    "penalty-last-batch": Rule(
        "divides the penalty of a short last batch by that batch's own size",
        "work out alpha / len(batch) anew at every step",
    ),
    "penalty-on-bias": Rule(
        "penalises the weight matrices only",
        "leave the biases out of the penalty, or give them a parameter group with weight_decay=0",
    ),
    "decoupled-decay": Rule(
        "adds the penalty to the gradient, so that it passes through Adam's moments",
        "use Adam, not AdamW",
    ),
    "loss-factor": Rule(
        "descends half the squared error, summed over outputs and averaged over rows",
        "use 0.5 * ((prediction - y) ** 2).sum() / len(batch)",
    ),
    "adam-epsilon": Rule(
        "adds the user's epsilon to the root of the second moment, before bias correction",
        "before step t, set torch.optim.Adam's eps to epsilon / sqrt(1 - beta_2**t)",
    ),
    "learning-rate": Rule(
        "runs Adam at a constant learning_rate_init, with the user's beta_1 and beta_2",
        "pass lr=learning_rate_init and betas=(beta_1, beta_2), and use no scheduler",
    ),
    "architecture": Rule(
        "has a linear layer with a bias and then the activation for each of hidden_layer_sizes, "
        "and a linear output",
        "build just those layers, from hidden_layer_sizes and activation",
    ),
    "init": Rule(
        "draws weights and biases uniformly within sqrt(6 / (fan_in + fan_out)), with 2 for 6 "
        "when the activation is logistic",
        "for each layer draw rng.uniform(-bound, bound, (fan_in, fan_out)), then the biases, "
        "from rng = np.random.RandomState(random_state)",
    ),
    "batch-size": Rule(
        'uses batch_size, or 200 for "auto", clipped to the rows left after the validation split',
        'use min(200 if batch_size == "auto" else batch_size, training rows)',
    ),
    "drop-last": Rule("trains on the short last batch too", "set drop_last=False"),
    "shuffle": Rule(
        "reshuffles the previous epoch's order before each epoch, unless shuffle=False",
        "keep one index array, and before each epoch set order = order[rng.permutation(len(order))]"
        " with the RandomState that drew the weights",
    ),
    "validation-split": Rule(
        "holds out ceil(validation_fraction * rows) random rows, and only with early_stopping",
        "if early_stopping, call train_test_split(X, y, test_size=validation_fraction, "
        "random_state=rng); otherwise train on every row",
    ),
    "stopping-rule": Rule(
        "counts the epochs in a row that gain less than tol on the best validation R2 (the best "
        "training loss, without early_stopping), and stops when the count exceeds "
        "n_iter_no_change or at max_iter",
        "after each epoch: count = count + 1 if score < best + tol else 0; best = max(best, score);"
        " stop if count > n_iter_no_change",
    ),
    "best-weights": Rule(
        "returns the weights of the epoch with the best validation R2 under early_stopping, and "
        "the last weights otherwise",
        "with early_stopping, deep-copy the state_dict at each new best score and load it at the "
        "end",
    ),
    "dtype": Rule(
        "computes in float64 unless the input is float32",
        "create the layers and the tensors in the dtype of X",
    ),
}


@dataclass(frozen=True)
class Cause:
    """A rule that the port was seen to break."""

    id: str
    found: str

    @property
    def expected(self) -> str:
        return f"scikit-learn {RULES[self.id].expected}"

    @property
    def fix(self) -> str:
        return RULES[self.id].fix


@dataclass(frozen=True)
class Unverified:
    """Something that could not be observed or explained. It never counts as a pass."""

    subject: str
    reason: str


Finding = Cause | Unverified


@dataclass(frozen=True)
class Diagnosis:
    """`differences` has, for each probe that the port finished, the largest gap between its
    predictions and scikit-learn's over their scale. `errors` has its tracebacks on the others."""

    port: str
    causes: list[Cause]
    unverified: list[Unverified]
    differences: dict[str, float]
    errors: list[str]
    exit_status: int
