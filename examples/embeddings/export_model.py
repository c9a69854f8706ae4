"""Writes a sentence encoder, with its pooling, as one file for any batch and length, and its tokenizer beside it.

pip install "goarray[torch]" transformers
python examples/embeddings/export_model.py FOLDER
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import goarray.torch

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # what that model's authors cut texts to


class Embedder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Any, mask: Any) -> Any:
        """The mean over each text's tokens, scaled to length 1. Padding has a mask of 0 and changes nothing."""
        hidden = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return torch.nn.functional.normalize(mean)


def export(model: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    sample = tokenizer(
        ["A short one.", "And one that is longer, so there is padding."], padding=True, return_tensors="pt"
    )
    sizes = {0: torch.export.Dim("b"), 1: torch.export.Dim("n", max=MAX_TOKENS)}
    goarray.torch.export(
        Embedder(transformers.AutoModel.from_pretrained(model)),
        (sample["input_ids"], sample["attention_mask"]),
        dynamic_shapes=(sizes, sizes),
        path=folder / "model.goarray",
    )
    tokenizer.backend_tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))  # with the sample's padding to the longest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT, help="a folder, or a name on the Hugging Face Hub (%(default)s)")
    options = parser.parse_args()
    export(options.model, options.folder)
