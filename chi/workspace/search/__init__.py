"""Ranked BM25 search over the passages of files, or over a list of texts."""
