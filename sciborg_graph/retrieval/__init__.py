"""An index of text by meaning and by words: for documents, earlier runs and a large lab's commands."""

from sciborg_graph.retrieval._index import Index, Passage
from sciborg_graph.retrieval._sections import Section

__all__ = ["Index", "Passage", "Section"]
