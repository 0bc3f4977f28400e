"""Export of a fitted linear estimator as an ONNX model."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._base.linear import NO_SCALE, LinearReduction
from .._base.types import Array
from .._config import __version__
from .._regression import PCR, PCRCV

if TYPE_CHECKING:
    from onnx import ModelProto

# An old operator set, so that old runtimes load the model too.
_OPSET_VERSION = 13


class _AffineMap(NamedTuple):
    """((X - mean) / scale) @ weights.T + intercept. `scale` may be empty, and `weights` 1D."""

    weights: Array
    mean: Array
    scale: Array
    intercept: Any = None


def to_onnx(estimator: Any, *, dtype: DTypeLike = "float64") -> ModelProto:
    """Return an ONNX model of `transform`, or of `predict` for `PCR` and `PCRCV`.

    The model has one input, "X", and one output, "scores" or "predictions". It subtracts the mean
    before it multiplies, so it is as accurate under a large offset as the estimator. It needs the
    `onnx` extra.

    Parameters
    ----------
    estimator : fitted linear estimator
        `PCA`, `PCR`, `PCRCV`, a multi-domain estimator or a sliced method.
    dtype : {"float64", "float32"}
        The type of the input, the arithmetic and the output.

    Examples
    --------
    >>> import anchorpca_native as ap
    >>> model = ap.to_onnx(ap.PCA(1).fit([[0, 1], [2, 3], [4, 6]]))
    >>> [node.op_type for node in model.graph.node]
    ['Sub', 'MatMul']
    """
    if not isinstance(estimator, LinearReduction):
        raise TypeError(
            "estimator must be a linear estimator of anchorpca_native, such as PCA, PCR, "
            f"AnchorPCA or SIR, got {estimator!r}."
        )
    estimator._require_fitted()
    if isinstance(estimator, (PCR, PCRCV)):
        affine_map = _AffineMap(
            estimator.coef_, estimator.mean_, NO_SCALE, estimator.response_mean_
        )
    else:
        affine_map = _AffineMap(*estimator._get_score_map())
    return _make_model(estimator, affine_map, _check_dtype(dtype))


def _check_dtype(dtype: Any) -> np.dtype[Any]:
    for supported in map(np.dtype, ("float64", "float32")):
        if dtype is not None and supported == dtype:
            return supported
    raise ValueError(f"dtype must be 'float64' or 'float32', got {dtype!r}.")


def _list_operations(affine_map: _AffineMap, dtype: np.dtype[Any]) -> list[tuple[str, str, Array]]:
    """Return the operator, and the name and value of its second operand, for each step."""
    weights, mean, scale, intercept = affine_map
    operations = [("Sub", "mean", _convert_constant(mean, "mean", dtype))]
    # A mean that float32 cannot represent is subtracted in two parts, which keeps its low bits.
    if (remainder := mean - operations[0][2]).any():
        operations.append(("Sub", "mean_remainder", remainder.astype(dtype)))
    scaled_weights = (weights / scale if scale.size else weights).T
    operations.append(("MatMul", "weights", _convert_constant(scaled_weights, "weights", dtype)))
    if intercept is not None:
        operations.append(("Add", "intercept", _convert_constant(intercept, "intercept", dtype)))
    return operations


def _convert_constant(values: Any, name: str, dtype: np.dtype[Any]) -> Array:
    limits = np.finfo(dtype)
    magnitude = float(np.abs(values).max(initial=0))
    underflows = name == "weights" and 0 < magnitude < float(limits.tiny) / float(limits.eps)
    if underflows or magnitude > float(limits.max):
        raise ValueError(
            f"The largest magnitude in the {name} is {magnitude:g}, which is outside the range of "
            f"dtype={dtype.name!r}. Rescale X, or use dtype='float64'."
        )
    return np.asarray(values, dtype)


def _make_model(estimator: Any, affine_map: _AffineMap, dtype: np.dtype[Any]) -> ModelProto:
    try:
        from onnx import helper, numpy_helper
    except ImportError as error:
        raise ImportError("to_onnx needs onnx: pip install 'anchorpca-native[onnx]'") from error

    operators, names, constants = zip(*_list_operations(affine_map, dtype), strict=True)
    output_name = "scores" if affine_map.intercept is None else "predictions"
    values = ["X", *(f"after_{name}" for name in names[:-1]), output_name]
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    *output_shape, n_features = affine_map.weights.shape
    graph = helper.make_graph(
        [
            helper.make_node(operator, [values[index], names[index]], [values[index + 1]])
            for index, operator in enumerate(operators)
        ],
        type(estimator).__name__,
        [helper.make_tensor_value_info("X", element_type, ["n_samples", n_features])],
        [helper.make_tensor_value_info(output_name, element_type, ["n_samples", *output_shape])],
        list(map(numpy_helper.from_array, constants, names, strict=True)),
    )
    model = helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
        producer_name="anchorpca-native",
        producer_version=__version__,
    )
    if hasattr(estimator, "feature_names_in_"):
        feature_names = json.dumps(estimator.feature_names_in_.tolist())
        helper.set_model_props(model, {"feature_names": feature_names})
    return model
