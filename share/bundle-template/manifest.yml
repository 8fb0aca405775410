name: "$name"
version: 0.1.0
description: Counts words
plugin: {file: plugin.py}
