name: source-links
version: 1.0.0
description: Links the tickets and other references that an answer names
trust_level: reviewed
plugin: {file: plugin.py}
files:
  source_links.md: {description: How to have ticket references in answers linked}
