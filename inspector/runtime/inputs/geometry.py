"""The sizes that an image, a sound or a row of features must have to get through the graph."""

import math
from dataclasses import dataclass, replace

from inspector.analysis.dependence import value_reads
from inspector.analysis.operands import BLOCK_QUANTISED, CONVERSIONS, plain_op, slot_of
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, read_values
from inspector.runtime.inputs.roles import stored_shape

_POOLS = frozenset({"MaxPool", "AveragePool", "LpPool"})
_SAME_AXES = CONVERSIONS | {"Add", "Clip", "Div", "Mul", "Pad", "Relu", "Sigmoid", "Sub", "Tanh"}
_PRODUCTS = ("MatMul", "Gemm")
_SMALLEST_SIDE = 64
_FEWEST_FRAMES = 12


@dataclass(frozen=True)
class _Window:
    """What one element of a feature map sees of the input, along a spatial axis."""

    stride: int = 1
    span: int = 1
    axes: int = 0
    channels: int = 1
    # Still one value for each place, so that a weight further on can tie the number of places.
    gridded: bool = True

    def input_size(self, places: int) -> int:
        """The multiple of the stride that gives as many places."""
        least = max(self.stride * (places - 1) + self.span, 1)
        return math.ceil(least / self.stride) * self.stride


def fitting_sizes(model: Model, tensor: Tensor, rank: int) -> dict[int, int]:
    """A size that suits the graph, for each axis on which it has a bearing."""
    sizes = feature_sizes(tensor, rank)
    widest, tied = _follow_windows(model, tensor)
    if widest.axes == 0:
        return sizes
    spatial = [axis for axis in range(min(1, rank - 1), rank) if axis not in sizes][-widest.axes :]
    fewest = _FEWEST_FRAMES if widest.axes == 1 else 2
    places = max(fewest, math.ceil(_SMALLEST_SIDE / widest.stride / max(widest.axes - 1, 1) ** 2))
    for extra, axis in enumerate(spatial):
        sizes[axis] = tied or widest.input_size(places + extra)
    return sizes


def feature_sizes(tensor: Tensor, rank: int) -> dict[int, int]:
    """The axis that the first weight fixes: a convolution's channels, a product's features."""
    axes = list(range(rank))
    for _ in range(8):
        readers = [node for node in tensor.consumers if node.op != "Shape" and node.outputs]
        for node in readers:
            if node.inputs and node.inputs[0] is tensor and (fixed := _fixed_by(node, rank)):
                return {axes[fixed[0]]: fixed[1]}
        onward = [node for node in readers if node.op in _SAME_AXES or node.op == "Transpose"]
        if not onward:
            break
        if onward[0].op == "Transpose":
            order = onward[0].attrs.get("perm", range(rank)[::-1])
            if sorted(order) != sorted(axes):
                break
            axes = [axes[axis] for axis in order]
        tensor = onward[0].outputs[0]
    return {}


def _fixed_by(node: Node, rank: int) -> tuple[int, int] | None:
    op, weight = plain_op(node.op), _weight_shape(node, slot_of(node.op, 1))
    # The shape of a packed weight is that of its bytes.
    if len(weight) < 2 or node.op in BLOCK_QUANTISED:
        return None
    if op == "Conv" and rank == len(weight):
        return 1, weight[1] * node.attrs.get("group", 1)
    if op in _PRODUCTS and not node.attrs.get("transA"):
        return -1, weight[-1 if node.attrs.get("transB") else -2]
    return (-1, weight[-1]) if node.op in ("LSTM", "GRU", "RNN") else None


def _weight_shape(node: Node, slot: int) -> list[int]:
    shape = (stored_shape(node.inputs[slot]) if slot < len(node.inputs) else None) or ()
    sizes = [size for size in shape if isinstance(size, int)]
    return sizes if len(sizes) == len(shape) else []


def _follow_windows(model: Model, tensor: Tensor) -> tuple[_Window, int | None]:
    """The widest window on any path, and the one size that the graph allows if it is tied."""
    windows = {id(tensor): _Window()}
    widest = _Window()
    for node in model.graph.sorted_nodes():
        reaching = [windows[id(read)] for read in value_reads(node) if id(read) in windows]
        if not reaching:
            continue
        window = max(reaching, key=_width)
        if window.axes and window.gridded and (places := _tied_places(node, window)):
            return window, window.input_size(places)
        window = _through(node, window)
        widest = max(widest, window, key=_width)
        windows.update((id(output), window) for output in node.outputs)
    return widest, None


def _width(window: _Window) -> tuple[int, int, int]:
    return window.stride, window.span, window.axes


def _through(node: Node, window: _Window) -> _Window:
    kernel, strides = node.attrs.get("kernel_shape"), node.attrs.get("strides")
    if plain_op(node.op) == "Conv" and (weight := _weight_shape(node, slot_of(node.op, 1))):
        kernel, window = weight[2:], replace(window, channels=weight[0])
    elif node.op == "STFT":
        strides = [_scalar(node, 1)]
        kernel = _weight_shape(node, 2) or [_scalar(node, 3)]
    elif node.op in ("Resize", "Upsample", "ConvTranspose"):
        return _Window(axes=window.axes, gridded=False)
    elif node.op not in _POOLS:
        summarises = plain_op(node.op) in _PRODUCTS or node.op.startswith(("Global", "Reduce"))
        return replace(window, gridded=False) if summarises else window
    if not kernel:
        return window
    reach = (kernel[-1] - 1) * max(node.attrs.get("dilations") or [1])
    pads = node.attrs.get("pads") or [0]
    is_same = str(node.attrs.get("auto_pad")).startswith("SAME")
    lost = 0 if is_same else reach - pads[-1] - pads[len(pads) // 2 - 1]
    return replace(
        window,
        stride=window.stride * max([1, *(strides or [])]),
        span=window.span + lost * window.stride,
        axes=window.axes or len(kernel),
    )


def _scalar(node: Node, slot: int) -> int:
    constant = constant_of(node.inputs[slot]) if slot < len(node.inputs) else None
    return 1 if constant is None else int(read_values(constant).max(initial=1))


def _tied_places(node: Node, window: _Window) -> int | None:
    """The places along an axis that a table of positions, or a dense layer, has weights for."""
    places = 0
    if node.op == "Add":
        for slot in range(len(node.inputs)):
            shape = _weight_shape(node, slot)
            is_weight = constant_of(node.inputs[slot]) is not None
            if is_weight and len(shape) in (2, 3) and shape[-1] == window.channels:
                places = shape[-2]
    elif plain_op(node.op) in _PRODUCTS and (fixed := _fixed_by(node, 2)):
        places = fixed[1] // max(window.channels, 1)
    # Rounding down drops a vision transformer's class tokens.
    return int((places + 0.5) ** (1 / window.axes)) if places > 1 else None
