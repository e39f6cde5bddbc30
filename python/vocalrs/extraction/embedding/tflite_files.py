"""Reading and running a TensorFlow Lite network."""

import hashlib
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...hmm import Frames
from .graphs import Graph, Operator, OperatorType, Output, TensorId
from .input_layout import InputLayout
from .network_files import NetworkFile, TensorFunction, check_input_count, import_extra

_OPERATOR_NAMES = {
    OperatorType.DENSE: "FULLY_CONNECTED BATCH_MATMUL",
    OperatorType.CONVOLUTION: "CONV_2D DEPTHWISE_CONV_2D",
    OperatorType.PROBABILITY: "LOGISTIC SOFTMAX LOG_SOFTMAX",
    OperatorType.TRANSPARENT: "ADD SUB ADD_N MAXIMUM MINIMUM CONCATENATION PACK CAST RESHAPE"
    " SQUEEZE EXPAND_DIMS TRANSPOSE GATHER SLICE STRIDED_SLICE DEQUANTIZE MEAN REDUCE_MAX SUM",
    OperatorType.PRODUCT: "MUL DIV",
    OperatorType.QUANTIZE: "QUANTIZE",
}


class TfliteFile(NetworkFile):
    def __init__(self, path: Path) -> None:
        self._interpreter_class = import_extra("ai_edge_litert.interpreter", path.name).Interpreter
        self._schema = import_extra("ai_edge_litert.schema_py_generated", path.name)
        self._content = path.read_bytes()
        self.digest = hashlib.sha256(self._content).hexdigest()
        # The interpreter verifies the flatbuffer, before it is parsed here.
        inputs = self._interpreter_class(model_content=self._content).get_input_details()
        check_input_count(path.name, [details["name"] for details in inputs])
        self._input_index, quantization = inputs[0]["index"], inputs[0]["quantization"]

        model = self._schema.Model.GetRootAs(self._content)
        subgraph = model.Subgraphs(0)
        tensors = [subgraph.Tensors(index) for index in range(subgraph.TensorsLength())]
        self._tensor_names: dict[TensorId, str] = {
            index: (tensor.Name() or b"").decode(errors="replace")
            for index, tensor in enumerate(tensors)
        }
        self.layout = InputLayout.from_tensor(
            path.name,
            _get_shape(tensors[self._input_index]),
            np.dtype(inputs[0]["dtype"]),
            quantization if quantization[0] else None,
        )
        # Converters name outputs such as `StatefulPartitionedCall:1`; the signature has their keys.
        output_names = dict(self._tensor_names)
        for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
            if not signature.SubgraphIndex():
                entries = map(signature.Outputs, range(signature.OutputsLength()))
                output_names |= {x.TensorIndex(): x.Name().decode() for x in entries}
        outputs = [
            Output(index, output_names[index], _get_shape(tensors[index]))
            for index in subgraph.OutputsAsNumpy().tolist()
        ]
        self._operators = self._list_operators(model)
        self.graph = Graph(self._input_index, self._operators, outputs, self._tensor_names)

    def _list_operators(self, model: Any) -> list[Operator]:
        builtins, subgraph = self._schema.BuiltinOperator, model.Subgraphs(0)
        operator_types = {
            getattr(builtins, name): operator_type
            for operator_type, names in _OPERATOR_NAMES.items()
            for name in names.split()
        }
        operators = []
        for operator in map(subgraph.Operators, range(subgraph.OperatorsLength())):
            entry = model.OperatorCodes(operator.OpcodeIndex())
            code = max(entry.BuiltinCode(), entry.DeprecatedBuiltinCode())
            inputs = list(map(operator.Inputs, range(operator.InputsLength())))
            outputs = list(map(operator.Outputs, range(operator.OutputsLength())))
            # A shape holds no audio, and counts as a constant.
            if code != builtins.SHAPE and outputs:
                operator_type = operator_types.get(code, OperatorType.OTHER)
                operators.append(Operator(operator_type, inputs, outputs))
        return operators

    def compile_tensor(self, tensor: TensorId) -> TensorFunction:
        run_interpreter = self._create_interpreter_pool(tensor)
        tensors = self._schema.Model.GetRootAs(self._content).Subgraphs(0).Tensors
        parameters, scale, zero_point = tensors(tensor).Quantization(), 1.0, 0
        if parameters and parameters.ScaleLength():
            scale, zero_point = parameters.Scale(0), parameters.ZeroPoint(0)
        return lambda samples: (run_interpreter(samples).astype(np.float32) - zero_point) * scale

    def compile_legacy_output(self) -> TensorFunction:
        outputs = [output.tensor for output in self.graph.outputs]
        if named := [x for x in outputs if "embed" in self._tensor_names[x].lower()]:
            return self._create_interpreter_pool(named[0])
        producers = {operator.outputs[0]: operator for operator in self._operators}
        producer = producers.get(outputs[0])
        while producer and producer.type is OperatorType.PROBABILITY:
            producer = producers.get(producer.inputs[0])
        if producer and producer.type is OperatorType.DENSE:
            return self._create_interpreter_pool(producer.inputs[0])
        return self._create_interpreter_pool(outputs[0])

    def _create_interpreter_pool(self, tensor: TensorId) -> TensorFunction:
        content = self._content
        if all(output.tensor != tensor for output in self.graph.outputs):
            # The interpreter reuses the memory of any tensor that is not an output.
            edited = bytearray(content)
            self._schema.Model.GetRootAs(edited).Subgraphs(0).OutputsAsNumpy()[0] = tensor
            content = bytes(edited)
        interpreter_class, layout, input_index = (
            self._interpreter_class,
            self.layout,
            self._input_index,
        )
        # An interpreter is not thread-safe, and is allocated for one input shape.
        idle_interpreters: dict[tuple[int, ...], deque[Any]] = {}

        def run_interpreter(samples: Frames) -> NDArray[Any]:
            values = layout.encode_samples(samples)
            pool = idle_interpreters.setdefault(values.shape, deque())
            try:
                interpreter = pool.pop()
            except IndexError:
                interpreter = interpreter_class(model_content=content, num_threads=1)
                interpreter.resize_tensor_input(input_index, values.shape)
                interpreter.allocate_tensors()
            interpreter.set_tensor(input_index, values)
            interpreter.invoke()
            output = interpreter.get_tensor(tensor)
            pool.append(interpreter)
            return layout.select_first_item(output)

        return run_interpreter


def _get_shape(tensor: Any) -> list[int | None]:
    """A free dimension is -1 in the signature, and has a placeholder of 1 in the shape."""
    sizes = list(map(tensor.Shape, range(tensor.ShapeLength())))
    signature = list(map(tensor.ShapeSignature, range(tensor.ShapeSignatureLength()))) or sizes
    return [None if x < 0 and size <= 1 else size for size, x in zip(sizes, signature, strict=True)]
