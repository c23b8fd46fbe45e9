"""Turns text into unit vectors, on this CPU or at an OpenAI-compatible endpoint."""

from __future__ import annotations

import functools
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciborg_graph._base.errors import InputError, ModelError, describe
from sciborg_graph._base.home import cache_folder
from sciborg_graph._models.choose import check_url

Vectors = NDArray[np.float32]
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_MOST_TOKENS = 256


class Embedder:
    def __init__(self, model: str | None, base_url: str | None) -> None:
        if base_url is not None:
            check_url(base_url)
            if model is None:
                raise InputError("Name the embedding model that the endpoint serves.")
        self._model, self._base_url = model or DEFAULT_MODEL, base_url
        self.name = f"{self._model} at {base_url}" if base_url else self._model

    def embed(self, texts: Sequence[str]) -> Vectors:
        rows = self._remote(texts) if self._base_url else [self._local(text) for text in texts]
        try:
            vectors = np.asarray(rows, np.float32).reshape(len(texts), -1)
        except (TypeError, ValueError):
            vectors = np.full((1, 1), np.nan, np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if len(rows) != len(texts) or not (np.isfinite(lengths).all() and lengths.all()):
            raise ModelError(f"The model {self.name} gave no usable embedding. Check its name.")
        return np.asarray(vectors / lengths, np.float32)

    def _local(self, text: str) -> Vectors:
        # One at a time: a quantized model scales by the whole batch, so a vector would vary.
        tokenizer, session = _load(self._model)
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        tokens = session.run(None, {item.name: given[item.name] for item in session.get_inputs()})
        return np.asarray(tokens[0][0].mean(axis=0))

    def _remote(self, texts: Sequence[str]) -> list[list[float]]:
        from langchain_openai import OpenAIEmbeddings

        key = os.environ.get("OPENAI_API_KEY") or "none"
        options: Any = {"api_key": key, "timeout": 60, "check_embedding_ctx_length": False}
        try:
            client = OpenAIEmbeddings(model=self._model, base_url=self._base_url, **options)
            return client.embed_documents(list(texts), chunk_size=64)
        except Exception as error:
            # Only the kind of error, since a service's own words may quote the key.
            raise ModelError(
                f"The model {self.name} did not answer ({type(error).__name__}). Check that it is "
                "running, its name, and OPENAI_API_KEY."
            ) from None


@functools.cache
def _load(name: str) -> tuple[Any, Any]:
    """`name` is a Hugging Face repository, or a folder laid out as one."""
    import onnxruntime
    from tokenizers import Tokenizer

    folder = (
        Path(name) if Path(name).is_dir() else cache_folder() / "models" / name.replace("/", "--")
    )
    try:
        for file in _FILES:
            if not (folder / file).exists():
                from huggingface_hub import hf_hub_download

                logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
                print(f"Downloading {name}: {file}. This happens once.", file=sys.stderr)
                hf_hub_download(name, file, local_dir=folder)
        options = onnxruntime.SessionOptions()
        # Threads that spin while they wait are slower than one when the cores are busy.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(
            folder / _FILES[0], options, ["CPUExecutionProvider"]
        )
        tokenizer = Tokenizer.from_file(str(folder / _FILES[1]))
    except Exception as error:
        cause = describe(error).splitlines()[0][:200]
        raise ModelError(
            f"Cannot get the embedding model {name} ({cause}). Check the network, or name a "
            f"folder that holds {' and '.join(_FILES)}."
        ) from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return tokenizer, session
