"""A converted file, read back by the format's own library."""

import gguf
import numpy as np
import pytest

from ferrule.models.local import convert
from tests.models.local.checkpoints import VALUES, checkpoint


@pytest.mark.parametrize(("quant", "error"), [("Q8_0", 0.05), ("Q4_0", 0.5)])
def test_shards_become_one_file_with_the_same_numbers(tmp_path, monkeypatch, quant, error):
    monkeypatch.setattr(convert, "_VALUES_AT_ONCE", 640)  # which divides no tensor evenly
    for name, data in checkpoint().items():
        (tmp_path / name).write_bytes(data)
    shards = sorted(tmp_path.glob("*.safetensors"))

    done = list(convert.convert(tmp_path, shards, tmp_path / "out.gguf", "small", quant))

    assert done == sorted(done) and done[-1] == sum(2 * values.size for values in VALUES.values())
    file = gguf.GGUFReader(tmp_path / "out.gguf")
    assert [one.tensor_type.name for one in file.tensors] == ["Q8_0", quant, quant, quant, "F32"]
    # Within each head of 16 rows, the queries' and keys' two halves are interleaved.
    paired = [16 * head + row + half for head in range(4) for row in range(8) for half in (0, 8)]
    for tensor, (key, values) in zip(file.tensors, VALUES.items(), strict=True):
        wanted = values[paired[: len(values)]] if "self_attn" in key else values
        assert np.abs(gguf.dequantize(tensor.data, tensor.tensor_type) - wanted).max() < error
    fields = {name: field.contents() for name, field in file.fields.items()}
    assert (fields["general.architecture"], fields["tokenizer.ggml.pre"]) == ("smollm3", "smaug-bpe")
    assert fields["tokenizer.ggml.token_type"] == [1, 1, 3, 4]  # so that the engine prints <tool_call>
    assert fields["tokenizer.chat_template"] == "{# ─ #}{{ messages }}"
