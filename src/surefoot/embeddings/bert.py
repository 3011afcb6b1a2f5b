"""Runs a sentence-transformers model of the plain BERT kind on ONNX Runtime, from the model's own files.

Loading takes a second rather than ten, and one text is embedded on one core without holding the GIL.
The graph is built from the weights, so it needs no further download:
few models publish one, and sentence-transformers does not fetch it where they do.
"""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Array = NDArray[np.float32]
_FUSED = "com.microsoft"  # ONNX Runtime's operators for transformers
_FUSED_KINDS = ("DynamicQuantizeMatMul", "MultiHeadAttention", "Gelu")
_LEVELS = 63  # with 127, sums of products overflow on processors without VNNI
_THREADS = min(os.cpu_count() or 1, 4)
_SHARED_FROM = 4  # texts


class Bert:
    def __init__(self, folder: Path, *, quantised: bool = False) -> None:
        """Raises if anything in the folder is missing, or is not as this class would compute it."""
        config, longest = _checked_config(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(longest)
        stored = load_file(folder / "model.safetensors")
        weights = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        options = onnxruntime.SessionOptions()
        # More threads would spin against the agent's own, and gain little on one short text.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # A higher level fuses each sum with its normalisation, into an operator that is far slower.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            _graph(config, weights, quantised), options, ["CPUExecutionProvider"]
        )

    def __call__(self, texts: list[str]) -> list[Array]:
        """A batch is shared out among cores. Padding it into one pass would be no quicker on a CPU."""
        if len(texts) < _SHARED_FROM or not threading.main_thread().is_alive():
            return list(map(self._vector, texts))
        with ThreadPoolExecutor(_THREADS, "surefoot-embed") as pool:
            return list(pool.map(self._vector, texts))

    def _vector(self, text: str) -> Array:
        """The mean of its token vectors."""
        ids = self._tokenizer.encode(text.strip()).ids
        [states] = self._session.run(None, {"x": (self._words[ids] + self._positions[: len(ids)])[None]})
        mean: Array = states[0].mean(axis=0)
        return mean


def _checked_config(folder: Path) -> tuple[dict[str, Any], int]:
    def read(name: str) -> Any:
        return json.loads((folder / name).read_bytes())

    config, module, words = map(read, ("config.json", "sentence_bert_config.json", "tokenizer_config.json"))
    stages = [stage["type"].rpartition(".")[2] for stage in read("modules.json")]
    pooling = [key for key, on in read("1_Pooling/config.json").items() if key.startswith("pooling") and on]
    prompts = "config_sentence_transformers.json"
    plain = (
        stages in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
        and pooling == ["pooling_mode_mean_tokens"]
        and (config["model_type"], config["hidden_act"]) == ("bert", "gelu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not (config.get("is_decoder") or module.get("do_lower_case"))
        and not ((folder / prompts).exists() and read(prompts).get("default_prompt_name"))
        and words["do_lower_case"] == read("tokenizer.json")["normalizer"]["lowercase"]
    )
    if not plain:
        raise ValueError("not a plain BERT with mean pooling")
    return config, module["max_seq_length"]


def _graph(config: dict[str, Any], weights: dict[str, Array], quantised: bool) -> bytes:
    """From the summed embeddings `x` to the last layer's states."""
    model = helper.make_model(
        helper.make_graph([], "bert", [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)], []),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
    )
    graph = model.graph

    def node(kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        output = f"t{len(graph.node)}"
        names = [each if isinstance(each, str) else f"{output}w{at}" for at, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                graph.initializer.append(numpy_helper.from_array(each, name))
        domain = _FUSED if kind in _FUSED_KINDS else ""
        graph.node.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def parameters(name: str) -> tuple[Array, Array]:
        return weights[f"{name}.weight"].T, weights[f"{name}.bias"]

    def dense(state: str, name: str, *, exact: bool = False) -> str:
        weight, bias = parameters(name)
        if exact or not quantised:
            return node("Add", node("MatMul", state, weight), bias)
        scale = np.abs(weight).max(axis=0).clip(1e-12) / _LEVELS
        rounded = np.rint(weight / scale).astype(np.int8)
        return node("DynamicQuantizeMatMul", state, rounded, scale, "", bias)

    def add_and_norm(state: str, residual: str, name: str, *, exact: bool = False) -> str:
        summed = node("Add", dense(state, f"{name}.dense", exact=exact), residual)
        return node("LayerNormalization", summed, *parameters(f"{name}.LayerNorm"), epsilon=epsilon)

    epsilon = float(config["layer_norm_eps"])
    state = node("LayerNormalization", "x", *parameters("embeddings.LayerNorm"), epsilon=epsilon)
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        projected = [dense(state, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        attended = node("MultiHeadAttention", *projected, num_heads=config["num_attention_heads"])
        state = add_and_norm(attended, state, f"{layer}.attention.output")
        widened = node("Gelu", dense(state, f"{layer}.intermediate.dense"))
        # These inputs have outliers, and rounding them would double the error.
        state = add_and_norm(widened, state, f"{layer}.output", exact=True)
    graph.output.append(helper.make_tensor_value_info(state, TensorProto.FLOAT, None))
    return bytes(model.SerializeToString())
