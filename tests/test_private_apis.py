"""Every private part of another package that the source uses. Each fails by name when it moves."""

import ast
import sys
from operator import attrgetter
from pkgutil import resolve_name

import lightning
import numba
import pytest
import torch
from sklearn.neural_network import MLPClassifier
from threadpoolctl import ThreadpoolController

from mlp_parity.common.compiled.cache import KernelCache
from tests.support import ROOT

# As they are imported. Numba makes no promise for `numba.core`, so pyproject.toml bounds it.
BY_PATH = [
    "joblib._dask.DaskDistributedBackend",
    "lightning.pytorch.strategies.launchers._SubprocessScriptLauncher",
    "numba.core.caching.FunctionCache",
    "numba.core.cgutils",
    "numba.core.cgutils.get_or_insert_function",
    "numba.core.codegen.get_host_cpu_features",
    "numba.core.codegen.JITCodeLibrary._get_module_for_linking",
    "numba.core.codegen.JITCodeLibrary._optimize_final_module",
    "numba.core.codegen.JITCodeLibrary._optimize_functions",
    "numba.core.codegen.JITCodeLibrary",
    "numba.core.compiler.Compiler",
    "numba.core.config",
    "numba.core.event",
    "numba.core.serialize.dumps",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils._param_validation.HasMethods",
    "sklearn.utils._param_validation.Interval",
    "sklearn.utils._param_validation.Options",
    "sklearn.utils._param_validation.StrOptions",
    "torch._C._nn.mse_loss",
    "torch._foreach_add_",
    "torch._foreach_addcdiv_",
    "torch._foreach_lerp_",
    "torch._foreach_mul",
    "torch._foreach_mul_",
    "torch._foreach_norm",
    "torch._foreach_sqrt",
    "torch._fused_adam_",
    "torch.autograd.Variable._execution_engine.queue_callback",
    "torch.autograd.Variable._execution_engine.run_backward",
    "torch.nn.modules.module._global_backward_hooks",
    "torch.nn.modules.module._global_backward_pre_hooks",
    "torch.nn.modules.module._global_forward_hooks",
    "torch.nn.modules.module._global_forward_pre_hooks",
    "torch.optim.optimizer._global_optimizer_post_hooks",
    "torch.optim.optimizer._global_optimizer_pre_hooks",
    "torch.overrides._get_current_function_mode",
]


def plain_function():
    pass


def code_library():
    return numba.njit(plain_function).targetctx.codegen().create_library("any")


def torch_optimizer():
    return torch.optim.SGD([torch.zeros(1)])


def fitted_reference():
    return MLPClassifier(max_iter=1, early_stopping=True).fit([[0], [1]] * 10, [0, 1] * 10)


# Attributes that we read or replace, each with a way to make an object that has it.
ON_OBJECTS = {
    "_best_coefs": fitted_reference,
    "_best_intercepts": fitted_reference,
    "_label_binarizer": fitted_reference,
    "_cache": lambda: numba.njit(plain_function),
    "_cache_file": lambda: KernelCache.__base__(plain_function),
    "_final_module": code_library,
    "_finalized": code_library,
    "_impl.filename_base": lambda: KernelCache.__base__(plain_function),
    "_load_from_state_dict": lightning.LightningModule,
    "_backward_hooks": torch.nn.Module,
    "_backward_pre_hooks": torch.nn.Module,
    "_forward_hooks": torch.nn.Module,
    "_forward_pre_hooks": torch.nn.Module,
    "_parameters": torch.nn.Module,
    "_post_accumulate_grad_hooks": torch.Tensor,
    "_modules": lightning.LightningModule,
    "_nrt": lambda: resolve_name("numba.core.cpu.CPUTargetOptions"),
    "_no_improvement_count": fitted_reference,
    "_optimizer": fitted_reference,
    "_save_to_state_dict": lightning.LightningModule,
    "_current_fx_name": lightning.LightningModule,
    "_optimizer_step_post_hooks": torch_optimizer,
    "_optimizer_step_pre_hooks": torch_optimizer,
    "_trainer": lightning.LightningModule,
    "_validate_params": fitted_reference,
    "_parameter_constraints": fitted_reference,
}


@pytest.mark.parametrize("path", BY_PATH)
def test_the_name_is_still_there(path):
    resolve_name(path)


@pytest.mark.parametrize("attribute", ON_OBJECTS)
def test_the_attribute_is_still_there(attribute):
    attrgetter(attribute)(ON_OBJECTS[attribute]())


def test_openblas_can_still_be_limited_from_any_thread():
    for library in ThreadpoolController().select(internal_api="openblas").lib_controllers:
        heeds_one_thread = hasattr(library, "clear_controlling_thread")
        assert hasattr(library, "_real_set_num_threads") == heeds_one_thread


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_the_lists_are_whole():
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "src").rglob("*.py")]
    paths, read, ours = set(), set(), {"_replace", "_asdict", "_fields", "_SubParsersAction"}
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.ImportFrom(module, names):
                paths |= {f"{module}.{alias.name}" for alias in names}
            case ast.Import(names):
                paths |= {alias.name for alias in names}
            case ast.Attribute(attr=name, ctx=ast.Load()):
                read.add(name)
            case ast.Attribute(attr=name) | ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                ours.add(name)
    own_or_standard = {"mlp_parity", *sys.stdlib_module_names}
    imported = {
        path
        for path in paths
        if path.partition(".")[0] not in own_or_standard
        and (path.startswith("numba.core") or any(map(is_private, path.split("."))))
    }
    listed = {part for name in (*BY_PATH, *ON_OBJECTS) for part in name.split(".")}
    assert imported - set(BY_PATH) == set()
    assert set(filter(is_private, read)) - ours - listed == set()
