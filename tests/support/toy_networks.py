"""Small ONNX and TensorFlow Lite classifiers, laid out as BirdNET's and Perch's are.

Each cuts its input into frames, applies a layer of filters, and pools their magnitudes into an
embedding. Its head turns that into class scores.
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

FRAME_LENGTH = 32
CLASS_COUNT = 10
INPUT_SCALE = 1 / 200
INPUT_ZERO_POINT = 3


@dataclass(frozen=True)
class ToyNetwork:
    """`outputs` maps each output's name to its tensor. A `length` of `None` is free."""

    outputs: dict
    length: int | None = 144_000
    width: int = 24
    batch_size: int = 1
    input_type: str = "float32"

    @property
    def weights(self):
        shapes = {"filters": (FRAME_LENGTH, self.width), "head": (self.width, CLASS_COUNT)}
        return {
            name: np.float32(np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape) / 4)
            for name, shape in shapes.items()
        }

    @property
    def tensor_shapes(self):
        frame_count = self.length // FRAME_LENGTH if self.length else None
        shapes = {
            "frames": [frame_count, FRAME_LENGTH],
            "filtered": [frame_count, self.width],
            "spatial": [frame_count, self.width],
            "pooled": [self.width],
            "frame_logits": [frame_count, CLASS_COUNT],
        }
        shapes |= {name: [CLASS_COUNT] for name in ("product", "logits", "scores", "max_logits")}
        shapes |= {name: [self.length] for name in ("audio", "samples")}
        return {name: [self.batch_size, *shape] for name, shape in shapes.items()}

    def compute_embedding(self, samples):
        return np.abs(samples.reshape(-1, FRAME_LENGTH) @ self.weights["filters"]).mean(axis=0)

    def save(self, path, **onnx_options):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".onnx":
            onnx.save(self._build_onnx(), path, **onnx_options)
        else:
            path.write_bytes(self._build_tflite())
        return path

    def _build_onnx(self):
        def declare(name, tensor, type_name="float"):
            sizes = ", ".join(str(size or "T") for size in self.tensor_shapes[tensor])
            return f"{type_name}[{sizes}] {name}"

        outputs = ", ".join(declare(*item) for item in self.outputs.items())
        renaming = "\n".join(f"{name} = Identity(_{x})" for name, x in self.outputs.items())
        conversion = {"int8": "DequantizeLinear(audio, scale, zero_point)"}
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
            net ({declare("audio", "audio", self.input_type.removesuffix("32"))}) => ({outputs}) {{
                _samples = {conversion.get(self.input_type, "Cast<to = 1>(audio)")}
                _frames = Reshape(_samples, frame_shape)
                _filtered = MatMul(_frames, filters)
                _spatial = Abs(_filtered)
                _pooled = ReduceMean<axes = [1], keepdims = 0>(_spatial)
                _product = MatMul(_pooled, head)
                _logits = Add(_product, bias)
                _scores = Sigmoid(_logits)
                _frame_logits = MatMul(_spatial, head)
                _max_logits = ReduceMax<axes = [1], keepdims = 0>(_frame_logits)
                {renaming}
            }}""")
        constants = self.weights | {
            "bias": np.ones(CLASS_COUNT, np.float32),
            "frame_shape": np.int64([self.batch_size, -1, FRAME_LENGTH]),
            "scale": np.array(INPUT_SCALE, np.float32),
            "zero_point": np.array(INPUT_ZERO_POINT, np.int8),
        }
        for name, values in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        return model

    def _build_tflite(self):
        constants = {name: values.T for name, values in self.weights.items()} | {
            "bias": np.ones(CLASS_COUNT, np.float32),
            "frame_shape": np.int32([self.batch_size, -1, FRAME_LENGTH]),
            "axis": np.int32([1]),
        }
        operators = [
            ("DEQUANTIZE" if self.input_type == "int8" else "CAST", ["audio"], "samples"),
            ("RESHAPE", ["samples", "frame_shape"], "frames"),
            ("FULLY_CONNECTED", ["frames", "filters"], "filtered"),
            ("ABS", ["filtered"], "spatial"),
            ("MEAN", ["spatial", "axis"], "pooled"),
            ("FULLY_CONNECTED", ["pooled", "head"], "product"),
            ("ADD", ["product", "bias"], "logits"),
            ("LOGISTIC", ["logits"], "scores"),
            ("FULLY_CONNECTED", ["spatial", "head"], "frame_logits"),
            ("REDUCE_MAX", ["frame_logits", "axis"], "max_logits"),
        ]
        names = [*self.tensor_shapes, *constants]
        model, graph = schema.ModelT(), schema.SubGraphT()
        model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
        model.operatorCodes, graph.tensors, graph.operators = [], [], []
        for index, name in enumerate(names):
            graph.tensors.append(tensor := schema.TensorT())
            tensor.name, type_name = f"StatefulPartitionedCall:{index}", "float32"
            if name in constants:
                tensor.shape, tensor.buffer = constants[name].shape, len(model.buffers)
                model.buffers.append(buffer := schema.BufferT())
                buffer.data = np.frombuffer(constants[name].tobytes(), np.uint8)
                type_name = constants[name].dtype.name
            else:
                tensor.shape = [size or 1 for size in self.tensor_shapes[name]]
                tensor.shapeSignature = [size or -1 for size in self.tensor_shapes[name]]
            if name == "audio" and (type_name := self.input_type) == "int8":
                tensor.quantization = schema.QuantizationParametersT()
                tensor.quantization.scale = [INPUT_SCALE]
                tensor.quantization.zeroPoint = [INPUT_ZERO_POINT]
            tensor.type = getattr(schema.TensorType, type_name.upper())
        for index, (code_name, inputs, output) in enumerate(operators):
            model.operatorCodes.append(code := schema.OperatorCodeT())
            code.builtinCode = getattr(schema.BuiltinOperator, code_name)
            code.deprecatedBuiltinCode = code.builtinCode
            graph.operators.append(operator := schema.OperatorT())
            operator.opcodeIndex, operator.inputs = index, list(map(names.index, inputs))
            operator.outputs = [names.index(output)]
            if code_name == "FULLY_CONNECTED":
                operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
                operator.builtinOptions = schema.FullyConnectedOptionsT()
                operator.builtinOptions.keepNumDims = True
        graph.inputs = [names.index("audio")]
        graph.outputs = list(map(names.index, self.outputs.values()))
        model.signatureDefs = [signature := schema.SignatureDefT()]
        signature.signatureKey, signature.inputs, signature.outputs = "serving_default", [], []
        for name, index in zip(self.outputs, graph.outputs, strict=True):
            signature.outputs.append(entry := schema.TensorMapT())
            entry.name, entry.tensorIndex = name, index
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
