"""A lab's documents and its earlier runs, searched by meaning."""

from sciborg_instruments.documents._model import Documents

__all__ = ["Documents"]
