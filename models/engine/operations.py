"""OpenVINO's operations, and the faster of its two ways to multiply by an 8-bit matrix."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .quantize import Matrix

# OpenVINO's converter reports each import to its maker. The runtime does without the converter.
_modules: dict[str, Any] = sys.modules
_modules.setdefault("openvino.tools.ovc", None)
ov: Any = import_module("openvino")
op: Any = import_module("openvino.opset13")

# Whole numbers, and a scale for each row of them.
Weights = tuple[NDArray[np.int8], Matrix]
Products = Callable[[Any, Sequence[Weights]], list[Any]]


def by_matmul(rows: Any, matrices: Sequence[Weights]) -> list[Any]:
    """Rows of values from -127 to 127, rounded, times each matrix's transpose."""
    rounded = _rounded(rows)
    return [op.matmul(rounded, _constant(*each), False, True) for each in matrices]


def by_convolution(rows: Any, matrices: Sequence[Weights]) -> list[Any]:
    """The same products, with each row as one pixel of an image."""
    image = op.transpose(op.unsqueeze(_rounded(rows), [0, 1]), [0, 3, 1, 2])
    kernels = (_constant(*(part[..., None, None] for part in each)) for each in matrices)
    images = (op.convolution(image, each, [1, 1], [0, 0], [0, 0], [1, 1]) for each in kernels)
    return [op.squeeze(op.transpose(each, [0, 2, 3, 1]), [0, 1]) for each in images]


def faster_products(core: Any) -> Products:
    """With no VNNI instructions, a matmul falls to a general kernel, at half a convolution's speed.

    OpenVINO names the kernel only once a graph has run.
    """
    ones = np.ones((64, 64), np.float32)
    rows = op.parameter([-1, len(ones)], np.float32)
    scales = np.full((len(ones), 1), 0.5, np.float32)
    product = by_matmul(rows, [(ones.astype(np.int8), scales)])
    graph = core.compile_model(ov.Model(product, [rows]), "CPU")
    graph([ones])
    kernels = (each.rt_info["primitiveType"] for each in graph.get_runtime_model().get_ops())
    general = any(kernel.astype(str).startswith("jit_gemm") for kernel in kernels)
    return by_convolution if general else by_matmul


def shaped(node: Any, *shape: int) -> Any:
    return op.reshape(node, list(shape), True)


def number(value: float) -> Any:
    return op.constant(np.float32(value))


def _rounded(rows: Any) -> Any:
    return op.fake_quantize(rows, *map(number, (-128, 127, -128, 127)), 256)


def _constant(whole: NDArray[Any], scales: NDArray[Any]) -> Any:
    return op.convert(op.constant(whole, shared_memory=True), np.float32) * op.constant(scales)
