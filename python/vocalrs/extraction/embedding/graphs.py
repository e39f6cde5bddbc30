"""Finding the embedding in a network's graph, whatever its file format or the order of outputs."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

# A name in an ONNX graph, or an index in a TensorFlow Lite one.
TensorId = str | int

_SCORE_NAME = re.compile(r"score|logit|predict|prob|label|class", re.IGNORECASE)
# `classifier_embedding` names an embedding, and `embedding_logits` does not.
_EMBEDDING_NAME = re.compile(rf"embed(?!.*({_SCORE_NAME.pattern}))", re.IGNORECASE)
# BirdNET 2.4's pooling layer, which custom classifiers keep under their own layers.
_BIRDNET_POOLING_NAME = "GLOBAL_AVG_POOL"
# The known embeddings have up to 1,536 values, and the global classifiers over 6,500 classes.
_MAX_EMBEDDING_WIDTH = 6000


class OperatorType(Enum):
    DENSE = auto()
    CONVOLUTION = auto()
    # Sigmoid or softmax.
    PROBABILITY = auto()
    # Reshaping, casting, pooling, or arithmetic with a constant: class scores remain class scores.
    TRANSPARENT = auto()
    # Like TRANSPARENT with one variable operand. The product of two variables is a gate.
    PRODUCT = auto()
    QUANTIZE = auto()
    OTHER = auto()


class Operator(NamedTuple):
    type: OperatorType
    inputs: Sequence[TensorId]
    outputs: Sequence[TensorId]


class Output(NamedTuple):
    """`shape` has `None` for a dimension that is not fixed."""

    tensor: TensorId
    name: str
    shape: Sequence[int | None]

    @property
    def width(self) -> int | None:
        return self.shape[-1] if self.shape else None

    @property
    def is_vector(self) -> bool:
        return sum(size != 1 for size in self.shape[1:]) <= 1


class Graph:
    """The tensors that depend on `input_tensor`. `operators` are in the order of execution."""

    def __init__(
        self,
        input_tensor: TensorId,
        operators: Iterable[Operator],
        outputs: Sequence[Output],
        tensor_names: dict[TensorId, str],
    ) -> None:
        self.outputs = outputs
        self._tensor_names = tensor_names
        # For each tensor: the layers with weights that it depends on, and the tensors that every
        # path from the input to it passes through, in order.
        self._layers = {input_tensor: frozenset[TensorId]()}
        self._dominators: dict[TensorId, tuple[TensorId, ...]] = {input_tensor: (input_tensor,)}
        self._probabilities, self._linear_scores = set[TensorId](), set[TensorId]()
        self._quantized, self._waveforms = set[TensorId](), {input_tensor}
        for operator in operators:
            if variables := [tensor for tensor in operator.inputs if tensor in self._layers]:
                self._add_operator(operator, variables)

    def _add_operator(self, operator: Operator, variables: Sequence[TensorId]) -> None:
        first, *others = variables
        layers, dominators = self._layers[first], self._dominators[first]
        for other in others:
            layers |= self._layers[other]
            shared = set(self._dominators[other])
            dominators = tuple(tensor for tensor in dominators if tensor in shared)
        is_dense = operator.type is OperatorType.DENSE and not others
        if is_dense or (operator.type is OperatorType.CONVOLUTION and not others):
            layers |= {operator.outputs[0]}
        is_transparent = operator.type in (OperatorType.TRANSPARENT, OperatorType.QUANTIZE) or (
            operator.type is OperatorType.PRODUCT and not others
        )
        for tensor in operator.outputs:
            self._layers[tensor], self._dominators[tensor] = layers, (*dominators, tensor)
        if operator.type is OperatorType.PROBABILITY or (
            is_transparent and self._probabilities.issuperset(variables)
        ):
            self._probabilities.update(operator.outputs)
        if is_dense or (is_transparent and self._linear_scores.issuperset(variables)):
            self._linear_scores.update(operator.outputs)
        if is_transparent and self._waveforms.issuperset(variables):
            self._waveforms.update(operator.outputs)
        if operator.type is OperatorType.QUANTIZE:
            self._quantized.update(operator.outputs)

    def find_embedding(self) -> TensorId | None:
        """An output or an inner tensor. `None` if the graph has only class scores."""
        outputs = [output for output in self.outputs if output.tensor in self._layers]
        named_outputs = [
            x
            for x in outputs
            if _EMBEDDING_NAME.search(_get_base_name(x.name))
            and x.tensor not in self._probabilities
        ]
        if named_outputs:
            # Perch also has a `spatial_embedding`.
            return min(named_outputs, key=lambda x: (not x.is_vector, len(x.name))).tensor
        feature_outputs = [output for output in outputs if not self._is_class_scores(output)]
        vector_outputs = [output for output in feature_outputs if output.is_vector]
        if head_inputs := [x for x in vector_outputs if self._feeds_head(x, outputs)]:
            return self._select_deepest(head_inputs)
        # A final dense layer may give logits, and its input is an embedding in any case.
        heads = [x for x in outputs if x not in feature_outputs or x.tensor in self._linear_scores]
        if pooled_outputs := [output for output in vector_outputs if output not in heads]:
            return self._select_deepest(pooled_outputs)
        for head in sorted(heads, key=self._count_layers, reverse=True):
            if (tensor := self._find_head_input(head)) is not None:
                return tensor
        return self._select_deepest(feature_outputs) if feature_outputs else None

    def _is_class_scores(self, output: Output) -> bool:
        return bool(
            output.tensor in self._probabilities
            or _SCORE_NAME.search(_get_base_name(output.name))
            or (output.width or 0) > _MAX_EMBEDDING_WIDTH
        )

    def _feeds_head(self, output: Output, outputs: Sequence[Output]) -> bool:
        """Whether another output adds further layers to all those of `output`."""
        layers = self._layers[output.tensor]
        return any(layers < self._layers[other.tensor] for other in outputs)

    def _select_deepest(self, outputs: Sequence[Output]) -> TensorId:
        return max(outputs, key=self._count_layers).tensor

    def _count_layers(self, output: Output) -> int:
        return len(self._layers[output.tensor])

    def _find_head_input(self, head: Output) -> TensorId | None:
        """The last tensor that all of `head` is computed from, before its final layers."""
        candidates = [
            tensor
            for tensor in self._dominators[head.tensor]
            if self._layers[tensor] < self._layers[head.tensor] and tensor not in self._quantized
        ]
        if not (candidates and self._layers[candidates[-1]]):
            # In a network of one layer, the output is the embedding unless it is class scores.
            is_usable = candidates and candidates[-1] not in self._waveforms
            return candidates[-1] if is_usable and self._is_class_scores(head) else None
        pooled = [x for x in candidates if _BIRDNET_POOLING_NAME in self._tensor_names.get(x, "")]
        return (pooled or candidates)[-1]


def _get_base_name(name: str) -> str:
    """Without the scope of the model, which converters put before a slash."""
    return name.partition("/")[2] or name
