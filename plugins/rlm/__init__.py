"""The Recursive Language Model engine: questions over inputs larger than any window."""
