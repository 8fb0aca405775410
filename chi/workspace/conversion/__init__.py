"""PDF, Office, EPUB and RTF files as Markdown."""
