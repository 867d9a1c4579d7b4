"""Seed-OSS: `qwen3-coder` in a wrapper of its own."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(name="seed-oss", wrappers=("<seed:tool_call>",), ends=("<seed:eos>",), results=("<seed:bos>",))
