"""Convert a SmolLM2 or SmolLM3 checkpoint from safetensors to a GGUF file, without torch.

Tensors pass through one at a time, so this needs much less memory than running the model does.
"""

import json
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from ferrule.errors import ConfigError

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_PRE_TOKENIZERS = {("llama", "Digits", "ByteLevel"): "smollm", ("smollm3", "Split", "ByteLevel"): "smaug-bpe"}
"""The engine's name for each family's way of splitting text, by the model's type and the tokenizer's steps."""
_VALUES_AT_ONCE = 1 << 22


class Unfit(ConfigError):
    """The checkpoint cannot be converted, however often that is tried."""


@dataclass(frozen=True, slots=True)
class _Tensor:
    key: str
    path: Path
    start: int
    dtype: str
    shape: tuple[int, ...]


def check(source: Path, name: str) -> None:
    """Refuse what `convert` would get wrong. A wrong conversion loads well and then talks nonsense."""
    try:
        config = _read(source / "config.json")
        _pre_tokenizer(config, _read(source / "tokenizer.json"))
        is_altered = any(config.get(key) for key in ("rope_scaling", "attention_bias", "quantization_config"))
        fits = not is_altered and isinstance(_chat_template(source), str)
    except (KeyError, TypeError, ValueError):
        fits = False
    if not fits:
        raise Unfit(
            f"{name} has no GGUF file, and ferrule converts only chat models built like SmolLM2 or SmolLM3. "
            "Look for a repository whose name ends in -GGUF."
        )


def convert(source: Path, shards: list[Path], target: Path, name: str, quant: str) -> Generator[int, None, None]:
    """Write `target` whole or not at all, yielding how many bytes of the shards are done."""
    partial = target.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield from _write(source, shards, partial, name, Kind[quant])
        partial.replace(target)
    except (KeyError, TypeError, ValueError) as error:
        raise Unfit(f"Could not convert {name} ({error!r}). Look for a GGUF copy of it.") from error
    finally:
        partial.unlink(missing_ok=True)


def _write(source: Path, shards: list[Path], path: Path, name: str, quant: Kind) -> Iterator[int]:
    config, tensors = _read(source / "config.json"), [one for shard in shards for one in _tensors(shard)]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, config["model_type"])
    try:
        writer.add_name(name)
        _add_shape(writer, config)
        _add_tokenizer(writer, source, config)
        for tensor in tensors:
            if (known_as := names.get_name(tensor.key, try_suffixes=(".weight",))) is None:
                raise KeyError(tensor.key)
            kind = _kind(tensor, quant)
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
            writer.add_tensor_info(known_as, tensor.shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        for tensor in tensors:
            rows = np.concatenate([gguf.quantize(values, _kind(tensor, quant)) for values in _rows(tensor)])
            if count := heads.get(tensor.key.split(".")[-2]):
                # The checkpoint keeps the two halves of each rotary pair apart; the engine wants them side by side.
                rows = rows.reshape(count, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
            writer.write_tensor_data(rows)
            done += math.prod(tensor.shape) * np.dtype(_STORED_AS[tensor.dtype]).itemsize
            yield done
    finally:
        writer.close()


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _pre_tokenizer(config: dict[str, Any], tokenizer: dict[str, Any]) -> str:
    steps = [step["type"] for step in tokenizer["pre_tokenizer"]["pretokenizers"]]
    return _PRE_TOKENIZERS[config["model_type"], *steps]


def _chat_template(source: Path) -> Any:
    if (own_file := source / "chat_template.jinja").exists():
        return own_file.read_text(encoding="utf-8")
    return _read(source / "tokenizer_config.json")["chat_template"]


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
    types = {one["id"]: gguf.TokenType.CONTROL if one["special"] else gguf.TokenType.USER_DEFINED for one in added}
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(config, tokenizer))
    writer.add_token_list([texts[number] for number in numbers])
    writer.add_token_types([types.get(number, gguf.TokenType.NORMAL) for number in numbers])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(source))


def _kind(tensor: _Tensor, quant: Kind) -> Kind:
    if len(tensor.shape) != 2 or tensor.shape[1] % 32:
        return Kind.F32
    # These two pick each token, so they lose the most by rounding.
    return Kind.Q8_0 if "embed_tokens" in tensor.key or "lm_head" in tensor.key else quant


def _tensors(path: Path) -> Iterator[_Tensor]:
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        base = file.tell()
    index.pop("__metadata__", None)
    for key, entry in index.items():
        yield _Tensor(key, path, base + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"]))


def _rows(tensor: _Tensor) -> Iterator[NDArray[np.float32]]:
    count, width = tensor.shape[0], math.prod(tensor.shape[1:])
    step = max(1, _VALUES_AT_ONCE // width)
    with tensor.path.open("rb") as file:
        file.seek(tensor.start)
        for first in range(0, count, step):
            values = np.fromfile(file, _STORED_AS[tensor.dtype], min(step, count - first) * width)
            if tensor.dtype == "BF16":  # the upper half of a float32; numpy has no such type
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield values.astype(np.float32, copy=False).reshape(-1, *tensor.shape[1:])
