"""Hyperparameters that are shown as they are used, and saved so that they rebuild the module."""

import copy
import inspect
from abc import ABCMeta
from collections.abc import Sequence
from typing import Any

import lightning
import numpy as np
import torch
from lightning.fabric.utilities.data import AttributeDict

_SCALAR = bool | int | float | str
_ARRAY = "mlp_parity.ndarray"


class _RecordsArguments(ABCMeta):
    """Sees a constructor's arguments before a subclass can change them, and the module after."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        kwargs = {name: _from_checkpoint(value) for name, value in kwargs.items()}
        # Lightning 2.4 takes any frame that uses super() for a constructor's.
        module = type.__call__(cls, *args, **kwargs)
        module._record_construction(cls.__signature__.bind(*args, **kwargs))
        return module

    @property
    def __signature__(cls) -> inspect.Signature:
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class Hyperparameters(lightning.LightningModule, metaclass=_RecordsArguments):
    """Keeps the base class's settings apart from a subclass's arguments, which may share names.

    Both show in `hparams`, and a change made there counts.
    """

    def __init__(self) -> None:
        super().__init__()
        self._base_settings: dict[str, Any] = {}
        self._last_shown: dict[str, Any] = {}
        self._ignored: set[str] = set()

    def _keep_settings(self, settings: dict[str, Any]) -> None:
        self._base_settings = plain(settings)
        self.save_hyperparameters({})  # turns on their logging
        self.hparams.update(self._base_settings)

    def _setting(self, name: str) -> Any:
        if name in self._last_shown and _differs(self.hparams.get(name), self._last_shown[name]):
            self._change_setting(name, self.hparams[name])
        return self._base_settings[name]

    def _change_setting(self, name: str, value: Any) -> None:
        self._base_settings[name] = self.hparams[name] = plain(value)
        if name in self._last_shown:
            self._last_shown[name] = self._base_settings[name]

    @property
    def hparams_initial(self) -> Any:
        # Loggers are given these when a run starts, which may be after tuning.
        return AttributeDict(self.hparams)

    def save_hyperparameters(
        self, *args: Any, ignore: Sequence[str] | str | None = None, frame: Any = None, **more: Any
    ) -> None:
        self._ignored |= {ignore} if isinstance(ignore, str) else set(ignore or ())
        frame = frame or inspect.currentframe().f_back  # type: ignore[union-attr]
        super().save_hyperparameters(*args, ignore=ignore, frame=frame, **more)

    def _record_construction(self, call: inspect.BoundArguments) -> None:
        given = self._by_name(call)
        call.apply_defaults()
        self._given, self._arguments, self._unsaved = set(given), {}, []
        is_base = call.signature.parameters.keys() == self._base_settings.keys()
        for name, value in ({} if is_base else self._by_name(call)).items():
            if name in self._ignored:
                continue
            try:
                self._arguments[name] = _for_checkpoint(value)
            except TypeError:
                if name in ("hidden_layer_sizes", "dtype", "random_state"):
                    self._arguments[name] = self._base_settings[name]
                elif name in given:
                    self._unsaved.append(name)
            if isinstance(self._arguments.get(name), _SCALAR) and name not in self.hparams:
                self.hparams[name] = self._arguments[name]
        self._last_shown = {name: self.hparams.get(name) for name in self._base_settings}
        self._as_built = self._values_in_use()

    def _by_name(self, call: inspect.BoundArguments) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for name, value in call.arguments.items():
            kind = call.signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                named |= value
            elif kind is inspect.Parameter.VAR_POSITIONAL:
                named |= self._passed_on(value)
            else:
                named[name] = value
        return named

    def _passed_on(self, args: tuple[Any, ...]) -> dict[str, Any]:
        """Name a subclass's `*args` by the run of the base class's settings that they became."""
        names = list(self._base_settings)
        for start in range(len(names) - len(args) + 1):
            named = dict(zip(names[start:], args, strict=False))
            if all(
                _flat(value) == _flat(self._base_settings[name]) for name, value in named.items()
            ):
                return named
        return {"*args": object()}

    def _values_in_use(self) -> dict[tuple[str, str], Any]:
        """Every place where a program may change a value after the module was built."""
        values = {("setting", name): self._setting(name) for name in self._base_settings}
        for name, given in self._arguments.items():
            if isinstance(given, _SCALAR):
                values["argument", f"hparams.{name}"] = self.hparams.get(name)
                values["argument", name] = vars(self).get(name)
        return values

    def _save_hyperparameters_to(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """Make the checkpoint's hyperparameters fit the constructor, and return what they lack."""
        arguments, changed = dict(self._arguments), {}
        for (kind, place), value in self._values_in_use().items():
            name, built = place.removeprefix("hparams."), self._as_built[kind, place]
            if _differs(value, built):
                if kind == "setting":
                    changed[name] = value
                elif not _differs(built, self._arguments[name]):
                    arguments[name] = plain(value)
        # Under another name, Lightning hands them all to one argument, as the subclass asked.
        if checkpoint.get(self.CHECKPOINT_HYPER_PARAMS_NAME) in (None, "kwargs"):
            saved = plain(dict(self.hparams))
            parameters = type(self).__signature__.parameters.values()
            if any(each.kind is each.VAR_KEYWORD for each in parameters):
                # `**kwargs` would be handed the settings that the subclass itself passes on.
                saved = {
                    name: value for name, value in saved.items() if name not in self._base_settings
                }
            checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = saved | arguments
        return {"class": type(self).__name__, "changed": changed, "unsaved": self._unsaved}

    def _finish_rebuilding(self, checkpoint: dict[str, Any], saved: dict[str, Any]) -> None:
        missing = [name for name in saved["unsaved"] if name not in self._given]
        if missing and saved["class"] == type(self).__name__:
            raise ValueError(
                f"{saved['class']} was built with {', '.join(missing)}, which a checkpoint cannot "
                "hold without pickle. Pass the same to load_from_checkpoint, by name."
            )
        asked = checkpoint.get(self.CHECKPOINT_HYPER_PARAMS_KEY, {})
        for name, value in saved["changed"].items():
            if name not in self._given:
                self._change_setting(name, asked.get(name, value))


def plain(value: Any) -> Any:
    """Loggers want Python's own types, and `weights_only=True` refuses anything from NumPy."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value) is dict:
        return {key: plain(item) for key, item in value.items()}
    return None if isinstance(value, np.random.RandomState) else value


def _for_checkpoint(value: Any) -> Any:
    """Return a copy that `weights_only=True` can load, or raise a `TypeError`."""
    if type(value) in (np.ndarray, np.memmap):  # other subclasses mean more than their numbers
        return {_ARRAY: torch.from_numpy(value.astype(value.dtype.newbyteorder("=")))}
    if isinstance(value, torch.nn.Parameter):
        return copy.deepcopy(value)
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if type(value) in (list, tuple):
        return type(value)(map(_for_checkpoint, value))
    if type(value) is dict:
        return dict(map(_for_checkpoint, value.items()))
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (bool, int, float, str, type(None), torch.dtype):
        return value
    raise TypeError(type(value).__name__)


def _from_checkpoint(value: Any) -> Any:
    """Bring back the arrays. A value without any stays the very object that it was."""
    if type(value) is dict and _ARRAY in value:
        return value[_ARRAY].cpu().numpy()
    if type(value) not in (list, tuple, dict):
        return value
    before = list(value.values() if type(value) is dict else value)
    after = list(map(_from_checkpoint, before))
    if all(new is old for new, old in zip(after, before, strict=True)):
        return value
    return type(value)(zip(value, after, strict=True) if type(value) is dict else after)


def _differs(value: Any, earlier: Any) -> bool:
    if value is earlier:
        return False
    value = plain(value)
    return isinstance(value, _SCALAR) and not (isinstance(earlier, _SCALAR) and value == earlier)


def _flat(value: Any) -> list[Any]:
    value = plain(value)
    return list(value) if isinstance(value, list | tuple) else [value]
