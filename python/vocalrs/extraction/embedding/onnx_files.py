"""Reading and running an ONNX network."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.files import describe_os_error
from ...errors import FileError
from ...hmm import Frames
from .graphs import Graph, Operator, OperatorType, Output, TensorId
from .input_layout import InputLayout
from .network_files import NetworkFile, TensorFunction, check_input_count, import_extra

_OPERATOR_TYPES = {
    name: operator_type
    for operator_type, names in {
        OperatorType.DENSE: "Gemm MatMul Einsum MatMulInteger QLinearMatMul QGemm FusedGemm"
        " FusedMatMul DynamicQuantizeMatMul MatMulIntegerToFloat MatMulNBits",
        OperatorType.CONVOLUTION: "Conv ConvInteger QLinearConv FusedConv",
        OperatorType.PROBABILITY: "Sigmoid Softmax LogSoftmax QLinearSigmoid QLinearSoftmax",
        OperatorType.TRANSPARENT: "Add Sub Sum Mean Max Concat Identity Cast Reshape Flatten"
        " Squeeze Unsqueeze Transpose Gather Slice Clip Dropout DequantizeLinear QLinearAdd"
        " ReduceMean ReduceMax ReduceSum GlobalAveragePool GlobalMaxPool",
        OperatorType.PRODUCT: "Mul Div",
        OperatorType.QUANTIZE: "QuantizeLinear DynamicQuantizeLinear",
    }.items()
    for name in names.split()
}


class OnnxFile(NetworkFile):
    """`locate_file` gives the path of an external weights file, from its name in the network."""

    def __init__(self, path: Path, locate_file: Callable[[str], Path]) -> None:
        self._runtime = import_extra("onnxruntime", path.name)
        onnx = import_extra("onnx", path.name)
        content = path.read_bytes()
        self._model = onnx.load_model_from_string(content)
        graph = self._model.graph
        if not graph.node:
            raise ValueError("its graph is empty")
        constants = {tensor.name: tensor for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in constants]
        check_input_count(path.name, [value.name for value in inputs])
        self._input_name, input_type = inputs[0].name, inputs[0].type.tensor_type

        locations = (
            entry.value
            for tensor in constants.values()
            for entry in tensor.external_data
            if entry.key == "location"
        )
        self._weights = {x: _read_weights(path, x, locate_file) for x in dict.fromkeys(locations)}
        digest = hashlib.sha256(content)
        for weights in self._weights.values():
            digest.update(weights)
        self.digest = digest.hexdigest()

        constants |= {x.output[0]: x.attribute[0].t for x in graph.node if x.op_type == "Constant"}
        quantization = None
        for node in graph.node:
            if node.op_type == "DequantizeLinear" and node.input[0] == self._input_name:
                scale, zero_point, *_ = (
                    *(onnx.numpy_helper.to_array(constants[x]).item() for x in node.input[1:] if x),
                    0,
                )
                quantization = (scale, zero_point)
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(input_type.elem_type))
        shape = _get_shape(inputs[0]) or [1, None]
        self.layout = InputLayout.from_tensor(path.name, shape, dtype, quantization)
        outputs = [Output(value.name, value.name, _get_shape(value)) for value in graph.output]
        names = {name: name for node in graph.node for name in node.output}
        self.graph = Graph(self._input_name, _list_operators(graph), outputs, names)
        metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        self.sample_rate = round(float(metadata.get("sample_rate") or 0)) or None

    def compile_tensor(self, tensor: TensorId) -> TensorFunction:
        run_session = self._create_session(tensor)
        # A convolution has its channels on axis 1.
        is_channels_first = any(
            node.op_type == "Conv" and node.input[0] == tensor for node in self._model.graph.node
        )
        if is_channels_first:
            return lambda samples: np.moveaxis(run_session(samples), 1, -1)
        return lambda samples: np.atleast_1d(run_session(samples).squeeze())

    def compile_legacy_output(self) -> TensorFunction:
        names = [output.name for output in self.graph.outputs]
        return self._create_session(
            min([name for name in names if "embed" in name.lower()] or names[:1], key=len)
        )

    def _create_session(self, tensor: TensorId) -> TensorFunction:
        if all(output.name != tensor for output in self._model.graph.output):
            self._model.graph.output.add(name=tensor)
        self._runtime.disable_telemetry_events()
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if buffers := list(self._weights.values()):
            options.add_external_initializers_from_files_in_memory(
                list(self._weights), buffers, list(map(len, buffers))
            )
        session = self._runtime.InferenceSession(
            self._model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        layout, input_name = self.layout, self._input_name

        # The default argument keeps the weights alive for as long as the session.
        def run_session(samples: Frames, _buffers: object = buffers) -> NDArray[Any]:
            (output,) = session.run([tensor], {input_name: layout.encode_samples(samples)})
            return layout.select_first_item(output)

        return run_session


def _get_shape(value: Any) -> list[int | None]:
    return [x.dim_value if x.dim_value > 0 else None for x in value.type.tensor_type.shape.dim]


def _list_operators(graph: Any) -> Iterator[Operator]:
    """A shape, and the scale from `DynamicQuantizeLinear`, hold no audio and count as constants."""
    for node in graph.node:
        if node.op_type not in ("Shape", "Size"):
            operator_type = _OPERATOR_TYPES.get(node.op_type, OperatorType.OTHER)
            # The branches of If and Loop read tensors that the node does not list.
            captured = (x for a in node.attribute for op in _list_operators(a.g) for x in op.inputs)
            outputs = node.output[:1] if operator_type is OperatorType.QUANTIZE else node.output
            yield Operator(operator_type, [*node.input, *captured], [x for x in outputs if x])


def _read_weights(path: Path, location: str, locate_file: Callable[[str], Path]) -> bytes:
    # Windows syntax takes both separators, so this check holds on every platform.
    if (parsed := PureWindowsPath(location)).anchor or ".." in parsed.parts:
        raise FileError(f"{path} names external weights outside its directory: {location}")
    try:
        return locate_file(location).read_bytes()
    except OSError as error:
        raise FileError(
            f"cannot read {location}, the external weights of {path}: {describe_os_error(error)};"
            " put that"
            " file beside the network"
        ) from error
