"""A module whose hooks and steps a subclass may override as freely as Lightning's own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import lightning

from mlp_parity.common.torch_threads import threads_are_chosen, torch_threads

_HOOKS = (
    "setup",
    "on_train_start",
    "on_before_optimizer_step",
    "on_train_epoch_end",
    "on_train_end",
    "on_validation_start",
    "on_validation_epoch_end",
    "on_test_start",
    "on_test_epoch_end",
    "on_predict_start",
    "on_save_checkpoint",
    "on_load_checkpoint",
)
_STEPS = (
    "training_step",
    "backward",
    "optimizer_step",
    "validation_step",
    "test_step",
    "predict_step",
)

Method = Callable[..., Any]


class FreeHooks(lightning.LightningModule):
    """Lightning's hooks are empty, so people override them without calling `super()`.

    Our bookkeeping for a hook therefore lives in `_before_<hook>`, which runs once, ahead of
    whichever method Lightning calls. Each step runs on the threads that `step_work` can use, which
    leaves callbacks, and the program after an error, with the user's own count.
    """

    # The multiply-adds of a forward pass on the batch at hand.
    step_work = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for names, wrap in ((_HOOKS, _after_bookkeeping), (_STEPS, _on_own_threads)):
            for name in names:
                method = getattr(cls, name)
                if inspect.isfunction(method) and not hasattr(method, "is_free_hook"):
                    wrapper: Any = functools.wraps(method)(wrap(name, method))
                    wrapper.is_free_hook = True
                    setattr(cls, name, wrapper)


def _after_bookkeeping(name: str, method: Method) -> Method:
    def hook(self: FreeHooks, *args: Any, **kwargs: Any) -> Any:
        if getattr(type(self), name) is hook and (ours := getattr(self, f"_before_{name}", None)):
            ours(*args, **kwargs)
        return method(self, *args, **kwargs)

    return hook


def _on_own_threads(name: str, method: Method) -> Method:
    def step(self: FreeHooks, *args: Any, **kwargs: Any) -> Any:
        if threads_are_chosen():  # by the step that this one is part of
            return method(self, *args, **kwargs)
        with torch_threads(self.step_work):
            return method(self, *args, **kwargs)

    if name in ("training_step", "validation_step"):
        # Lightning reads these signatures again and again, and working it out is the slow part.
        method.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    return step
