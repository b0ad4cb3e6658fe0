import platform

import numba
import numpy as np
import pytest
from scipy.special import expit

from mlp_parity.common.compiled import vector_math
from mlp_parity.common.compiled.vector_math import flush_denormals, restore_float_mode

REFERENCES = {"exp": np.exp, "tanh": np.tanh, "logistic": expit, "log": np.log}


def over_an_array(function):
    @numba.njit(error_model="numpy")
    def apply(x):
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = function(x[i])
        return out, function(x[0])

    return apply


def arguments(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    magnitudes = np.exp(rng.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 1, 20_000))
    reach = 1.2 * np.log(info.max)
    edges = [0.0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1.0]
    positive = np.concatenate(
        [edges, magnitudes, rng.uniform(0, reach, 20_000), rng.random(20_000)]
    )
    return np.concatenate([positive, -positive]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_is_within_four_ulp_and_keeps_nan_and_infinity(name, dtype):
    x = arguments(dtype)
    apply = over_an_array(getattr(vector_math, name))
    found, _ = apply(x)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.longdouble))
        expected = exact.astype(dtype)
        allowed = 4 * np.spacing(np.abs(expected))
    if name == "logistic":  # As in SciPy, what would be a denormal is 0.
        allowed = np.maximum(allowed, np.finfo(dtype).tiny)

    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    assert (np.abs(found[finite] - exact[finite]) <= allowed[finite]).all()
    assert apply.nopython_signatures[0].return_type[1] == numba.from_dtype(x.dtype)


def test_a_value_does_not_depend_on_its_place_in_a_vectorised_loop():
    x = np.random.default_rng(0).normal(size=300)
    apply = over_an_array(vector_math.tanh)
    np.testing.assert_array_equal(apply(x)[0], [apply(x[i : i + 1])[1] for i in range(len(x))])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 needs it")
def test_denormals_are_flushed_until_the_mode_is_restored():
    @numba.njit
    def halve_each(x):
        mode = flush_denormals()
        x[0] /= 2
        restore_float_mode(mode)
        x[1] /= 2

    tiny = np.finfo(np.float64).tiny
    x = np.array([tiny, tiny])
    halve_each(x)
    assert x[0] == 0
    assert x[1] == tiny / 2 > 0
