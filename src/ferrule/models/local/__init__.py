"""The embedded model: llama.cpp in this process, with weights from a file or the Hugging Face hub."""

from ferrule.models.local.model import LocalModel as LocalModel
