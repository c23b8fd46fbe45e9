"""A model's first use: it is downloaded from a stand-in for the hub, and converted."""

import hashlib
import json
import os
import struct
import subprocess
import sys
from urllib.parse import urlsplit

import gguf
import numpy as np
import pytest
from loopback import serving

NAME = "lab/tiny"
EMBEDDING = np.linspace(-1, 1, 3 * 32, dtype=np.float32).reshape(3, 32)
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "max_position_embeddings": 16,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "vocab_size": 3,
}


def checkpoint(config=CONFIG):
    entry = {"dtype": "F32", "shape": EMBEDDING.shape, "data_offsets": [0, EMBEDDING.nbytes]}
    header = json.dumps({"model.embed_tokens.weight": entry}).encode()
    pairs = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    tokenizer = {"model": pairs, "added_tokens": [], "pre_tokenizer": None}
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": struct.pack("<Q", len(header)) + header + EMBEDDING.tobytes(),
        "pytorch_model.bin": b"The same weights again, which must not be fetched.",
    }


@pytest.fixture
def first_use(tmp_path):
    """Gives the process and the files that it fetched. The mirror knows the branch, and no commit."""

    def use(files):
        fetched = set()

        def mirror(request, _):
            path = urlsplit(request.path).path
            if path == f"/api/models/{NAME}/tree/main":
                listed = ({"path": name, "size": len(data)} for name, data in files.items())
                return 200, [each | {"type": "file", "oid": "0" * 40} for each in listed]
            name = path.removeprefix(f"/{NAME}/resolve/main/")
            if name not in files:
                return 404, {}
            fetched.add(name)
            digest = hashlib.sha256(files[name]).hexdigest()
            return 200, files[name], {"X-Repo-Commit": "1" * 40, "ETag": digest}

        code = f"from sciborg_graph._models.local.files import *; print(model_file({NAME!r}))"
        with serving(mirror) as url:
            places = {"SCIBORG_CACHE": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}
            env = os.environ | places | {"HF_ENDPOINT": url, "HF_HUB_OFFLINE": "0"}
            ran = subprocess.run(
                [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False
            )
        return ran, fetched

    return use


def test_only_what_is_needed_is_fetched_and_only_the_converted_file_is_kept(first_use, tmp_path):
    ran, fetched = first_use(checkpoint())
    assert fetched == {"config.json", "tokenizer.json", "model.safetensors"}, ran.stderr
    (tensor,) = gguf.GGUFReader(ran.stdout.strip()).tensors
    assert gguf.dequantize(tensor.data, tensor.tensor_type) == pytest.approx(EMBEDDING, abs=0.01)
    assert {file.suffix for file in (tmp_path / "models").iterdir()} == {".gguf", ".lock"}


def test_a_model_that_cannot_be_converted_is_refused_before_its_weights(first_use):
    ran, fetched = first_use(checkpoint(CONFIG | {"model_type": "gpt2"}))
    assert "Cannot convert a model of type 'gpt2'" in ran.stderr
    assert fetched == {"config.json"}
