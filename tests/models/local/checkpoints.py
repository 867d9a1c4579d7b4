"""A checkpoint laid out as SmolLM3's is, with a few random numbers in it."""

import json

import numpy as np

WIDTH, HEADS, KEY_HEADS = 64, 4, 2
SHAPES = {
    "model.embed_tokens.weight": (4, WIDTH),
    "model.layers.0.self_attn.q_proj.weight": (WIDTH, WIDTH),
    "model.layers.0.self_attn.k_proj.weight": (WIDTH * KEY_HEADS // HEADS, WIDTH),
    "model.layers.0.mlp.up_proj.weight": (96, WIDTH),
    "model.norm.weight": (WIDTH,),
}
VALUES = {key: np.random.default_rng(1).normal(size=shape).astype("<f4") for key, shape in SHAPES.items()}


def shard(keys):
    index, data = {"__metadata__": {}}, b""
    for key in keys:
        halves = (VALUES[key].view("<u4") >> 16).astype("<u2").tobytes()
        index[key] = {"dtype": "BF16", "shape": SHAPES[key], "data_offsets": [len(data), len(data) + len(halves)]}
        data += halves
    head = json.dumps(index).encode()
    return len(head).to_bytes(8, "little") + head + data


def checkpoint():
    config = {
        "model_type": "smollm3",
        "vocab_size": 4,
        "max_position_embeddings": 512,
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": 96,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        "bos_token_id": 2,
        "eos_token_id": 2,
    }
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]},
        "added_tokens": [
            {"id": 2, "content": "<|im_end|>", "special": True},
            {"id": 3, "content": "<tool_call>", "special": False},
        ],
        "model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]},
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b"{}",
        "chat_template.jinja": "{# ─ #}{{ messages }}".encode(),
        "model-00001-of-00002.safetensors": shard(list(SHAPES)[:2]),
        "model-00002-of-00002.safetensors": shard(list(SHAPES)[2:]),
    }
