"""The one ranked search: BM25 over the passages of files, or over a list of texts."""
