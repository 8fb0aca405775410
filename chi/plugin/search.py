"""chi's ranked search, for plugins; see docs/plugins.md."""

from chi.workspace.search.index import PassageIndex, read_passages
from chi.workspace.search.passages import Passage, is_prose, split_passages
from chi.workspace.search.terms import best_line, stems
from chi.workspace.search.texts import rank_texts
from chi.workspace.search.tree import search_tree
from chi.workspace.search.weights import QueryWeights

__all__ = [
    "Passage",
    "PassageIndex",
    "QueryWeights",
    "best_line",
    "is_prose",
    "rank_texts",
    "read_passages",
    "search_tree",
    "split_passages",
    "stems",
]
