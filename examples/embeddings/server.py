"""Serves the folder that export_model.py wrote, with neither PyTorch nor JAX.

pip install goarray tokenizers
python examples/embeddings/server.py FOLDER
curl 127.0.0.1:8000/embed -d '{"texts": ["A cat.", "A kitten on a mat."]}'
"""

import argparse
import contextlib
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import goarray as ga

# Each request is padded up to one of these sizes, so at most 12 programs are ever compiled.
BUCKETS = {"b": [1, 4, 16], "n": [16, 64, 128, 256]}
MAX_BODY = 1 << 20  # bytes


class Embedder:
    """Any number of threads may call it at once."""

    def __init__(self, folder: Path) -> None:
        self._model = ga.load_exported(folder / "model.goarray", buckets=BUCKETS)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def __call__(self, texts: list[str]) -> list[list[float]]:
        embeddings, most = [], max(BUCKETS["b"])
        for start in range(0, len(texts), most):
            batch = self._tokenizer.encode_batch(texts[start : start + most])
            ids, mask = np.array([text.ids for text in batch]), np.array([text.attention_mask for text in batch])
            embeddings += np.asarray(self._model(ids, mask)).tolist()
        return embeddings


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, embed: Embedder, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.embed = embed


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        if self.path != "/embed":
            return self._reply(HTTPStatus.NOT_FOUND, error="want POST /embed")
        try:
            texts = self._texts()
        except ValueError as error:
            return self._reply(HTTPStatus.BAD_REQUEST, error=str(error))
        return self._reply(HTTPStatus.OK, embeddings=self.server.embed(texts))

    def _texts(self) -> list[str]:
        if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= MAX_BODY:
            raise ValueError(f"the body has {size} bytes; want 1 to {MAX_BODY}")
        match json.loads(self.rfile.read(size)):
            case {"texts": [*texts]} if all(isinstance(text, str) for text in texts):
                "".join(texts).encode()  # JSON allows half a surrogate pair, and the tokenizer does not
                return texts
        raise ValueError('want {"texts": [...]}, with a list of strings')

    def _reply(self, status: HTTPStatus, **fields: Any) -> None:
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free (%(default)s)")
    options = parser.parse_args()
    with Server(Embedder(options.folder), options.port) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_port}/embed", flush=True)
        server.serve_forever()
