"""Finds a model's files."""

import importlib
from pathlib import Path

DEFAULT = "distilbert/distilgpt2"
HELP = f"a folder with the model's files, or its name on the Hugging Face Hub (default: {DEFAULT})"


def find(model: str, name: str) -> Path:
    if Path(model).is_dir():
        return Path(model, name)
    return Path(importlib.import_module("huggingface_hub").hf_hub_download(model, name))
