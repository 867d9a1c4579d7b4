"""Turn texts into vectors with a sentence model in ONNX form. The packages for it are the extra `embeddings`."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ferrule.errors import ConfigError

Vectors = NDArray[np.float32]

MODEL_FILE, TOKENIZER_FILE = "onnx/model.onnx", "tokenizer.json"
MAX_TOKENS = 256

_NOT_LATIN = re.compile("[^\x00-\u036f\u1e00-\u1eff\\W]")
_MOST_NOT_LATIN = 0.05
_CHINESE_SAMPLE = "查询订单并发送邮件"


class Embedder:
    """The model in a folder that holds `onnx/model.onnx` and `tokenizer.json`. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        # Otherwise the runtime reports to its maker. It reads the variable once, as it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]
        import tokenizers

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = min(4, os.cpu_count() or 1)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            weights = (folder / MODEL_FILE).resolve()
            self.identity = f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
            """Changes when the weights do. Vectors compare only under the same identity."""
            tokenizer = tokenizers.Tokenizer.from_file(folder / TOKENIZER_FILE)
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(folder / MODEL_FILE, options, ["CPUExecutionProvider"])
            self._inputs = [one.name for one in self._session.get_inputs()]
            self._is_multilingual = not {"[UNK]", "<unk>"} & set(self._tokenizer.tokenize(_CHINESE_SAMPLE))
            self.dimensions = len(self.embed("a"))
        except Exception as error:  # neither library has a base class for its errors
            raise ConfigError(
                f"The embedding model in {folder} does not load: {error}. "
                f"It needs a sentence model's {MODEL_FILE} and {TOKENIZER_FILE}; if it was downloaded, delete it."
            ) from error

    def reads(self, text: str) -> bool:
        """Whether the vector of this text means anything. To an English model, all Chinese looks alike."""
        return self._is_multilingual or len(_NOT_LATIN.findall(text)) <= _MOST_NOT_LATIN * len(text)

    def embed(self, text: str) -> Vectors:
        """A vector of length 1 for the text's first `MAX_TOKENS` tokens."""
        text = text[: MAX_TOKENS * 20].encode(errors="ignore").decode()
        ids = np.array([self._tokenizer.encode(text if self._is_multilingual else _NOT_LATIN.sub(" ", text)).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: given[name].astype(np.int64) for name in self._inputs})[0]
        mean = states.reshape(-1, states.shape[-1]).mean(axis=0)
        return np.asarray(mean / (np.linalg.norm(mean) or 1), np.float32)
