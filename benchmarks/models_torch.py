"""The PyTorch modules of models.py. Each takes its row's inputs, and returns one float32 tensor."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

torch: Any = importlib.import_module("torch")

PROMPT = 64  # tokens
# With these sizes an architecture can be built where its checkpoint cannot be downloaded.
MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6, "num_attention_heads": 12}
SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000,
    "tie_word_embeddings": True,
}


def around(model: Any, forward: Callable[..., Any]) -> Any:
    """Return a module that holds `model`, and runs `forward(module, *inputs)`."""
    module = type("Wrapper", (torch.nn.Module,), {"forward": forward})()
    module.model = model
    return module.eval()


def transformer(kind: str, name: str, sizes: dict[str, Any], pretrained: bool, **options: Any) -> Any:
    architecture = getattr(importlib.import_module("transformers"), kind)
    torch.manual_seed(0)
    if pretrained:
        return architecture.from_pretrained(name, **options)
    return architecture._from_config(architecture.config_class(**sizes), **options)


def minilm(pretrained: bool) -> Any:
    def embed(self: Any, tokens: Any, mask: Any) -> Any:
        hidden = self.model(input_ids=tokens, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))

    model = transformer("BertModel", "sentence-transformers/all-MiniLM-L6-v2", MINILM, pretrained)
    model.pooler = None  # sentence embeddings do not use it
    return around(model, embed)


def classifier(name: str, pretrained: bool) -> Any:
    torch.manual_seed(0)
    return importlib.import_module("timm").create_model(name, pretrained=pretrained).eval()


def mobilenet_channels_last(pretrained: bool) -> Any:
    model = MODULES["mobilenetv2"](pretrained).to(memory_format=torch.channels_last)
    return around(model, lambda self, image: self.model(image.permute(0, 3, 1, 2)))


def smollm2(pretrained: bool) -> Any:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return transformer("LlamaForCausalLM", name, SMOLLM2, pretrained, dtype=torch.bfloat16).eval()


def prompt() -> Any:
    """Seeded common tokens: the prompt, and one more for the step after it."""
    return torch.randint(250, 5000, (1, PROMPT + 1), generator=torch.Generator().manual_seed(0))


def smollm2_prefill(pretrained: bool) -> Any:
    return around(smollm2(pretrained), lambda self, tokens, _: self.model(tokens, logits_to_keep=1).logits.float())


def smollm2_token(pretrained: bool) -> Any:
    model = smollm2(pretrained)
    with torch.inference_mode():
        cache = model(prompt()[:, :PROMPT], logits_to_keep=1).cache

    def step(self: Any, token: Any, _position: Any) -> Any:
        logits = self.model(token, cache=cache).logits
        cache.crop(-1)  # every call is at the same position
        return logits.float()

    return around(model, step)


# Each is told whether to download the checkpoint, or to make up seeded weights.
MODULES: dict[str, Callable[[bool], Any]] = {
    "minilm-1x128": minilm,
    "minilm-8x128": minilm,
    "resnet18": partial(classifier, "resnet18.a1_in1k"),
    "mobilenetv2": partial(classifier, "mobilenetv2_100.ra_in1k"),
    "mobilenetv2-channels-last": mobilenet_channels_last,
    "smollm2-token": smollm2_token,
    "smollm2-prefill": smollm2_prefill,
}
