"""The examples of exported models. GOARRAY_TEST_GPT2 names the real one: a folder, or distilbert/distilgpt2."""

import importlib.util
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import ROOT, run_process, run_script

import goarray as ga

GPT2 = ROOT / "examples" / "gpt2"
MODEL = os.environ.get("GOARRAY_TEST_GPT2")


@pytest.fixture
def gpt2(monkeypatch):
    monkeypatch.syspath_prepend(GPT2)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def run_go(export, weights, prompt):
    command = ["go", "run", "-trimpath", "./examples/gpt2", export, weights, *map(str, prompt)]
    environment = os.environ | {"GOARRAY_PLATFORM": ga.default_client().plugin_path}
    printed = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert printed.returncode == 0, printed.stderr
    return [int(token) for token in printed.stdout.strip("[]\n").split()]


def likeliest_next(config, weights, tokens):
    """GPT-2 in NumPy, over the whole text and with no cache."""
    w = {name.removeprefix("transformer."): value.astype(float) for name, value in weights.items()}

    def norm(name, x):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_epsilon"])
        return scaled * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    n = len(tokens)
    x = w["wte.weight"][tokens] + w["wpe.weight"][:n]
    for layer in (f"h.{i}" for i in range(config["n_layer"])):
        mixed = linear(f"{layer}.attn.c_attn", norm(f"{layer}.ln_1", x))
        q, k, v = mixed.reshape(n, 3, config["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.tril(np.exp(q @ k.mT / np.sqrt(q.shape[-1])))
        x = x + linear(
            f"{layer}.attn.c_proj", (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(n, -1)
        )
        h = linear(f"{layer}.mlp.c_fc", norm(f"{layer}.ln_2", x))
        x = x + linear(f"{layer}.mlp.c_proj", h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))))
    return int(np.argmax(w["wte.weight"] @ norm("ln_f", x[-1])))


@pytest.mark.stress
def test_a_small_gpt2_generates_from_python_and_go(gpt2, tmp_path):
    config, weights = gpt2("exports").random_model(layers=2, width=16, vocabulary=99, scale=0.5)
    export, stored = tmp_path / "step.jaxexport", tmp_path / "model.safetensors"
    export.write_bytes(gpt2("export").export(config, weights, 16))
    ga.save(stored, weights)
    tokens = [5, 8, 13]
    for _ in range(8):
        tokens.append(likeliest_next(config, weights, tokens))
    assert len(set(tokens[3:])) > 2

    step, generate = ga.load_exported(export), gpt2("generate").generate
    assert "args[1]['cache'][1][0]" in step.donated
    assert list(generate(step, ga.load(stored), tokens[:3], 8)) == tokens[3:]
    assert list(generate(step, weights, tokens[:3], 8, temperature=9)) != tokens[3:]
    if shutil.which("go"):
        assert run_go(export, stored, tokens[:3]) == tokens[3:]


@pytest.mark.skipif(not MODEL, reason="needs 353 MB of weights; set GOARRAY_TEST_GPT2=distilbert/distilgpt2")
def test_distilgpt2_gives_the_tokens_of_the_reference(gpt2, tmp_path):
    prompt, expected = [464, 3139, 286, 4881, 318], [262, 3139, 286, 262, 4141, 2066, 13, 383]
    export, stored = tmp_path / "step.jaxexport", gpt2("checkpoint").find(MODEL, "model.safetensors")
    run_process(GPT2 / "export.py", export, "--model", MODEL, check=False).check_returncode()
    assert run_go(export, stored, prompt) == expected

    (tmp_path / "jax.py").write_text("raise ImportError")
    arguments = export, "The capital of France is", "--model", MODEL, "--tokens", 8
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    printed = run_process(GPT2 / "generate.py", *arguments, check=False, PYTHONPATH=path)
    assert printed.stdout == "The capital of France is the capital of the French Republic. The\n", printed.stderr

    if importlib.util.find_spec("transformers") and importlib.util.find_spec("torch"):
        script = f"""import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained({MODEL!r})
print(model.generate(torch.tensor([{prompt}]), max_new_tokens=64, do_sample=False)[0, 5:].tolist())"""
        reference = json.loads(run_process("-c", script, check=False).stdout)
        assert list(gpt2("generate").generate(ga.load_exported(export), ga.load(stored), prompt, 64)) == reference


@pytest.mark.skipif(not importlib.util.find_spec("torchax"), reason="needs torch and torchax")
def test_a_pytorch_module_runs_without_pytorch(tmp_path):
    done = run_process(ROOT / "examples" / "from_pytorch.py", tmp_path, check=False)
    assert done.stdout == "matches PyTorch\n", done.stderr
    for module in ("jax", "torch"):
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    files = (tmp_path / name for name in ("model.goarray", "x.npy"))
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    run_process("-m", "goarray", "run", *files, "--output", tmp_path, PYTHONPATH=path)
    np.testing.assert_allclose(np.load(tmp_path / "0.npy").sum(-1), [1] * 5, rtol=1e-5)


def test_exporting_from_pytorch_without_it_names_the_extra():
    script = """
        import sys, goarray.torch
        assert not {"torch", "jax", "goarray._native"} & sys.modules.keys()
        sys.modules["torchax"] = None
        try:
            goarray.torch.export(None, ())
        except ModuleNotFoundError as error:
            print(error)
    """
    assert re.search(r"needs .*torchax.*pip install 'goarray\[torch\]'", run_script(script))
