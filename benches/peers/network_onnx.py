"""A network's own weights in ONNX Runtime, on one thread, from bytes to bytes."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .arrays import Apply, Bytes
from .network import ACTIVITY, GAIN, WINDOW, Convolution, Network


def graph(network: Network) -> bytes:
    """A model file, which takes and gives N x 1 x H x W."""
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def op(kind: str, *inputs: object, **attributes: Any) -> str:  # noqa: ANN401
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
                constants.append(numpy_helper.from_array(array, f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(helper.make_node(kind, names, [f"value{len(nodes)}"], **attributes))
        return f"value{len(nodes) - 1}"

    def convolve(x: str, convolution: Convolution, pad: int = 0) -> str:
        return op("Conv", x, *convolution, pads=[pad] * 4)

    def farthest(padded: str, centre: str) -> str:
        return op("Sub", op("MaxPool", padded, kernel_shape=[WINDOW] * 2), centre)

    levels = op("Sub", op("Mul", op("Cast", "small", to=TensorProto.FLOAT), GAIN / 255), GAIN / 2)
    padded = op("Pad", levels, [0, 0, 2, 2] * 2, mode="edge")
    x = convolve(padded, network.embed)
    if network.positions is not None:
        x = op("Add", x, network.positions)
    for spatial, pointwise in network.blocks:
        x = op("Add", convolve(op("Relu", convolve(x, spatial, 1)), pointwise), x)
    distance = op("Max", farthest(padded, levels), farthest(op("Neg", padded), op("Neg", levels)))
    share = op("Mul", op("Min", op("Mul", distance, ACTIVITY), 1), 255 / GAIN)
    base = convolve(padded, (network.base[0] * (255 / GAIN), network.base[1] + 128))
    values = op("Clip", op("Add", op("Mul", convolve(x, network.enlarge, 1), share), base), 0, 255)
    large = op("DepthToSpace", op("Cast", values, to=TensorProto.UINT8), blocksize=network.scale)

    size = [None, None] if network.positions is None else network.positions.shape[2:]
    inputs = [helper.make_tensor_value_info("small", TensorProto.UINT8, [None, 1, *size])]
    outputs = [helper.make_tensor_value_info(large, TensorProto.UINT8, [None, 1, None, None])]
    whole = helper.make_graph(nodes, "couplet", inputs, outputs, constants)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    file: bytes = model.SerializeToString()
    return file


def load(network: Network) -> Apply:
    """With all of the runtime's optimisations, which is its default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph(network), options, ["CPUExecutionProvider"])

    def apply(pictures: Bytes) -> Bytes:
        large: Bytes = session.run(None, {"small": np.ascontiguousarray(pictures[:, None])})[0]
        return large[:, 0]

    return network.in_cache(apply)
