"""Runs a sentence-transformers model of the plain BERT kind on ONNX Runtime, from the model's own files.

The vectors are the same, but loading takes a second rather than ten, and one text is embedded on one
core without holding the GIL. The graph is written here because few models ship one.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FUSED = "com.microsoft"  # ONNX Runtime's operators for transformers
_FLOAT = 1


class Bert:
    def __init__(self, folder: Path) -> None:
        """Raises if anything in the folder is missing, or is not as this class would compute it."""
        import onnxruntime
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        config, longest = _checked_config(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(longest)
        weights = load_file(folder / "model.safetensors")
        self._words = weights["embeddings.word_embeddings.weight"]
        self._places = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        options = onnxruntime.SessionOptions()
        # More threads would spin against the agent's own, and gain little on one short text.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            _graph(config, weights), options, ["CPUExecutionProvider"]
        )

    def encode(self, texts: Sequence[str], **_: object) -> list[NDArray[np.float32]]:
        """Unit-length vectors."""
        vectors = []
        for text in texts:
            ids = self._tokenizer.encode(text.strip()).ids
            [states] = self._session.run(None, {"x": (self._words[ids] + self._places[: len(ids)])[None]})
            mean = states[0].mean(axis=0)
            vectors.append(mean / np.linalg.norm(mean))
        return vectors


def _checked_config(folder: Path) -> tuple[dict[str, Any], int]:
    def read(name: str) -> Any:
        return json.loads((folder / name).read_bytes())

    config, module, words = map(read, ("config.json", "sentence_bert_config.json", "tokenizer_config.json"))
    stages = [stage["type"].rpartition(".")[2] for stage in read("modules.json")]
    pooling = [key for key, on in read("1_Pooling/config.json").items() if key.startswith("pooling") and on]
    plain = (
        stages in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
        and pooling == ["pooling_mode_mean_tokens"]
        and (config["model_type"], config["hidden_act"]) == ("bert", "gelu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not (config.get("is_decoder") or module.get("do_lower_case"))
        and not read("config_sentence_transformers.json").get("default_prompt_name")
        and words["do_lower_case"] == read("tokenizer.json")["normalizer"]["lowercase"]
    )
    if not plain:
        raise ValueError("not a plain BERT with mean pooling")
    return config, module["max_seq_length"]


def _graph(config: dict[str, Any], weights: dict[str, NDArray[np.float32]]) -> bytes:
    """From the summed embeddings `x` to the last layer's states."""
    parts: list[bytes] = []

    def node(kind: str, *inputs: str | NDArray[np.float32], **attributes: float) -> str:
        output = f"t{len(parts)}"
        names = [each if isinstance(each, str) else f"{output}w{at}" for at, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                sizes = b"".join(_field(1, size) for size in each.shape)
                raw = each.astype("<f4").tobytes()
                parts.append(_field(5, sizes + _field(2, _FLOAT) + _field(8, name) + _field(9, raw)))
        domain = "" if kind in ("MatMul", "LayerNormalization") else _FUSED
        fields = [*(_field(1, name) for name in names), _field(2, output), _field(4, kind), _field(7, domain)]
        for name, value in attributes.items():
            typed = (
                _field(3, value) + _field(20, 2)
                if isinstance(value, int)
                else _field(2, value) + _field(20, 1)
            )
            fields.append(_field(5, _field(1, name) + typed))
        parts.append(_field(1, b"".join(fields)))
        return output

    def pair(name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return weights[f"{name}.weight"].T, weights[f"{name}.bias"]

    def joined(state: str, skipped: str, name: str) -> str:
        weight, bias = pair(f"{name}.dense")
        dense = node("MatMul", state, weight)
        return node(
            "SkipLayerNormalization", dense, skipped, *pair(f"{name}.LayerNorm"), bias, epsilon=epsilon
        )

    epsilon = float(config["layer_norm_eps"])
    state = node("LayerNormalization", "x", *pair("embeddings.LayerNorm"), epsilon=epsilon)
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        projections = [pair(f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        packed = (np.concatenate(arrays, axis=-1) for arrays in zip(*projections, strict=True))
        attended = node("Attention", state, *packed, num_heads=config["num_attention_heads"])
        state = joined(attended, state, f"{layer}.attention.output")
        weight, bias = pair(f"{layer}.intermediate.dense")
        state = joined(node("BiasGelu", node("MatMul", state, weight), bias), state, f"{layer}.output")

    floats = _field(2, _field(1, _field(1, _FLOAT)))
    parts += _field(2, "bert"), _field(11, _field(1, "x") + floats), _field(12, _field(1, state) + floats)
    operators = (_field(8, _field(1, name) + _field(2, version)) for name, version in (("", 17), (_FUSED, 1)))
    return _field(1, 8) + b"".join(operators) + _field(7, b"".join(parts))


def _field(number: int, value: float | str | bytes) -> bytes:
    """One protocol buffer field. The numbers are those of onnx.proto."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
