"""examples/embeddings, from PyTorch to both servers.

GOARRAY_TEST_MINILM names the real model: a folder, or sentence-transformers/all-MiniLM-L6-v2. Without it a small
BERT with random weights stands in.
"""

import contextlib
import http.client
import json
import os
import random
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from support import ROOT
from torch_support import torch

import goarray as ga

transformers = pytest.importorskip("transformers")

EXAMPLE = ROOT / "examples" / "embeddings"
WORDS = ["a", "cat", "sat", "on", "the", "mat", "while", "rain", "fell", "over", "old", "harbour", "one", "and", "."]
# The number of texts and the most words in one: within buckets, at their edges, and past the largest.
REQUESTS = [(1, 1), (3, 9), (1, 14), (4, 40), (2, 15), (19, 6), (1, 400), (5, 3), (1, 5), (4, 14), (2, 50), (0, 0)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    if name := os.environ.get("GOARRAY_TEST_MINILM"):
        return name
    folder, vocabulary = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), initializer_range=0.3, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    return str(folder)


@pytest.fixture(scope="module")
def folder(source, tmp_path_factory):
    runpy.run_path(str(EXAMPLE / "export_model.py"))["export"](source, folder := tmp_path_factory.mktemp("embeddings"))
    assert sorted(path.name for path in folder.iterdir()) == ["model.goarray", "tokenizer.json"]
    return folder


@pytest.fixture(scope="module")
def cases(source):
    """For each request its texts, their ids, and what PyTorch gives each text alone, with no padding."""
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(source),
        transformers.AutoModel.from_pretrained(source),
    )
    draw, cases = random.Random(0), []
    for count, most in REQUESTS:
        texts = [" ".join(draw.choices(WORDS, k=draw.randint(1, most) if i else most)) for i in range(count)]
        ids = [tokenizer(text, truncation=True, max_length=256)["input_ids"] for text in texts]
        with torch.no_grad():
            means = [model(torch.tensor([each])).last_hidden_state[0].mean(0).numpy() for each in ids]
        cases.append({"texts": texts, "ids": ids, "embeddings": [mean / np.linalg.norm(mean) for mean in means]})
    return cases


@contextlib.contextmanager
def serving(*command, **environment):
    """Start a server, and yield a function from a request's body to the status and the answer."""
    environment = os.environ | {"GOARRAY_PLATFORM": ga.default_client().plugin_path} | environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:

        def post(body):
            with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=300)) as connection:
                connection.request("POST", address.path, json.dumps(body))
                response = connection.getresponse()
                return response.status, json.load(response)

        try:
            address = urlsplit(server.stdout.readline().strip())
            assert address.hostname == "127.0.0.1"
            yield post
        finally:
            server.kill()


def assert_serves(post, field, cases, bad):
    for body in bad:
        status, answer = post(body)
        assert (status, [*answer]) == (400, ["error"])
    with ThreadPoolExecutor(4) as threads:
        answers = [*threads.map(post, [{field: case[field]} for case in 2 * cases])]
    for (status, answer), case in zip(answers, 2 * cases, strict=True):
        assert status == 200, answer
        np.testing.assert_allclose(answer["embeddings"], case["embeddings"], atol=1e-5)


def test_python_serves_four_threads_without_a_framework(folder, cases, tmp_path):
    for module in ("jax", "torch", "transformers"):
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with serving(sys.executable, EXAMPLE / "server.py", folder, "--port", "0", PYTHONPATH=path) as post:
        assert_serves(post, "texts", cases, [[], {"texts": "a cat"}, {"texts": [1]}, {"texts": ["\ud800"]}])


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_go_serves_four_threads(folder, cases, tmp_path):
    subprocess.run(
        ["go", "build", "-trimpath", "-o", tmp_path / "server", "./examples/embeddings"], cwd=ROOT, check=True
    )
    with serving(tmp_path / "server", "-port", "0", folder / "model.goarray") as post:
        assert_serves(
            post, "ids", cases, [{}, {"ids": [[]]}, {"ids": [[1] * 257]}, {"ids": [[10**6]]}, {"ids": [[-1]]}]
        )
