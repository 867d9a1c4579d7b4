"""Convert a SmolLM2-style checkpoint from safetensors to an 8-bit GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ferrule.errors import ConfigError

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def check(source: Path, name: str) -> None:
    """Refuse what `convert` would get wrong. A wrong conversion loads well and then talks nonsense."""
    try:
        config, tokenizer = _read(source / "config.json"), _read(source / "tokenizer.json")
        splitters = [step["type"] for step in tokenizer["pre_tokenizer"]["pretokenizers"]]
        fits = (
            config["model_type"] == "llama"
            and not any(config.get(key) for key in ("rope_scaling", "attention_bias", "quantization_config"))
            and splitters == ["Digits", "ByteLevel"]
            and isinstance(_read(source / "tokenizer_config.json")["chat_template"], str)
        )
    except (KeyError, TypeError, ValueError):
        fits = False
    if not fits:
        raise ConfigError(
            f"{name} has no GGUF file, and ferrule converts only chat models built like SmolLM2. "
            "Look for a repository whose name ends in -GGUF."
        )


def convert(source: Path, target: Path, name: str) -> None:
    """Write `target` whole or not at all."""
    partial = target.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(partial, "llama")
    try:
        config = _read(source / "config.json")
        writer.add_name(name)
        _add_shape(writer, config)
        _add_tokenizer(writer, source, config)
        _add_tensors(writer, source, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"Could not convert {name} ({error!r}). Look for a GGUF copy of it.") from error
    finally:
        writer.close()
    partial.replace(target)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(source / "tokenizer.json")
    added = tokenizer["added_tokens"]
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    texts |= {token["id"]: token["content"] for token in added}
    special = {token["id"] for token in added if token["special"]}
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts[number] for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in numbers])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read(source / "tokenizer_config.json")["chat_template"])


def _add_tensors(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for key, values in _tensors(source / "model.safetensors"):
        name = names.get_name(key, try_suffixes=(".weight",))
        if name is None:
            raise KeyError(key)
        if heads := rotated.get(key.split(".")[-2]):
            # The checkpoint keeps the two halves of each rotary pair apart; the engine wants them side by side.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        in_blocks = values.ndim == 2 and values.shape[1] % 32 == 0
        kind = gguf.GGMLQuantizationType.Q8_0 if in_blocks else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        base = file.tell()
        for key, entry in index.items():
            start, end = entry["data_offsets"]
            file.seek(base + start)
            values = np.frombuffer(file.read(end - start), _STORED_AS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32; numpy has no such type
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield key, values.astype(np.float32, copy=False).reshape(entry["shape"])
