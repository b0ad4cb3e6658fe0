"""Taking a user's scikit-learn model apart, into its networks and the expression around them."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from mlp_parity.common.searches import chosen
from mlp_parity.harness.families.mlp.expression import (
    NotStorableError,
    Spelling,
    spell,
    spell_estimator,
)
from mlp_parity.harness.intake import params as parameters
from mlp_parity.harness.intake.limits import IntakeError

_OWN_FUNCTION = 'train the model in a function of your own, and pass reference="module:function"'


@dataclass(frozen=True)
class TakenApart:
    """`params` are those that all networks share, and `model` is empty for a bare network."""

    estimator: str
    params: dict[str, Any]
    model: str


def taken_apart(model: Any) -> TakenApart:
    networks = networks_in(model)
    estimator = "MLPClassifier" if isinstance(networks[0], MLPClassifier) else "MLPRegressor"
    settings = {id(each): parameters.changed_in(each, estimator) for each in networks}
    first, *others = settings.values()
    shared = {name: v for name, v in first.items() if all(o.get(name) == v for o in others)}

    def spell_network(network: Any) -> Spelling:
        own = [f"{n}={spell(v)}" for n, v in settings[id(network)].items() if n not in shared]
        return Spelling(f"network({', '.join(own)})" if own else "network")

    try:
        text = _spelled(model, spell_network)
    except NotStorableError as error:
        raise IntakeError(
            f"The model holds {error}, so only a pickle could store it. Either {_OWN_FUNCTION}; or "
            "pass network_only=True to freeze, which keeps the rows as the network saw them."
        ) from None
    return TakenApart(estimator, shared, "" if text == "network" else str(text))


def networks_in(model: Any) -> list[Any]:
    model = chosen(model)
    if isinstance(model, MLPRegressor | MLPClassifier):
        return [model]
    return [network for part in _inside(model) for network in networks_in(part)]


def are_seeded(networks: list[Any]) -> bool:
    return all(isinstance(each.random_state, Integral) for each in networks)


def down_to_the_network(model: Any, X: list[Any], y: list[Any]) -> tuple[Any, list[Any], list[Any]]:
    """Return the one network of a fitted model, and each of `X` and `y` as it would see them."""
    model = chosen(model)
    if isinstance(model, MLPRegressor | MLPClassifier):
        return model, X, y
    if isinstance(model, MultiOutputRegressor):
        raise IntakeError("network_only takes one network: pass one of estimators_, and its y.")
    if isinstance(model, Pipeline):
        for step in (step for _, step in model.steps[:-1] if hasattr(step, "transform")):
            X = [step.transform(rows) for rows in X]
    else:
        y = [model.transformer_.transform(each.reshape(len(each), -1)) for each in y]
    return down_to_the_network(_inside(model)[0], X, y)


def _inside(wrapper: Any) -> list[Any]:
    """The models that a wrapper has fitted, or else the one that it is going to."""
    match wrapper:
        case Pipeline():
            return [wrapper.steps[-1][1]]
        case TransformedTargetRegressor():
            return [getattr(wrapper, "regressor_", wrapper.regressor)]
        case MultiOutputRegressor():
            return getattr(wrapper, "estimators_", [wrapper.estimator])
    raise IntakeError(
        "A golden of scikit-learn's comes from scikit-learn alone: its MLPRegressor or "
        "MLPClassifier, inside any Pipeline, TransformedTargetRegressor, MultiOutputRegressor or "
        f"search, and this is a {type(wrapper).__module__}.{type(wrapper).__name__}. To guard it, "
        f"{_OWN_FUNCTION}."
    )


def _spelled(model: Any, spell_network: Callable[[Any], Spelling]) -> Spelling:
    model = chosen(model)
    if isinstance(model, MLPRegressor | MLPClassifier):
        return spell_network(model)
    inside = [_spelled(part, spell_network) for part in _inside(model)]
    if isinstance(model, Pipeline):
        return _spelled_pipeline(model, inside[0])
    if isinstance(model, TransformedTargetRegressor):
        return spell_estimator(model, regressor=inside[0])
    if len(set(inside)) == 1:
        return spell_estimator(model, estimator=inside[0])
    return Spelling(f"per_output({', '.join(inside)})")


def _spelled_pipeline(pipeline: Pipeline, last: Spelling) -> Spelling:
    """A step keeps its DataFrame output only where a later one picks columns from it."""
    names, steps = zip(*pipeline.steps, strict=True)
    texts = [*map(_spelled_step, steps[:-1]), last]
    for index, step in enumerate(steps[:-1]):
        is_named = hasattr(step, "set_output") and hasattr(steps[index + 1], "feature_names_in_")
        if is_named and picks_columns("".join(texts[index + 1 :])):
            texts[index] = Spelling(f"{texts[index]}.set_output(transform='pandas')")
    return spell_estimator(pipeline, steps=list(zip(names, texts, strict=True)))


def _spelled_step(step: Any) -> Spelling:
    if isinstance(step, Pipeline):
        return _spelled_pipeline(step, _spelled_step(step.steps[-1][1]))
    if not isinstance(step, ColumnTransformer) or not hasattr(step, "transformers_"):
        return spell(step)
    # The fitted ones have lists of columns in the place of selectors, which are code.
    parts = [
        (name, given if isinstance(given, str) else _spelled_step(fitted), columns)
        for (name, given, _), (_, fitted, columns) in zip(
            step.transformers, step.transformers_, strict=False
        )
    ]
    return spell_estimator(step, transformers=parts)


def picks_columns(model: str) -> bool:
    return "ColumnTransformer(" in model or "make_column_transformer(" in model
