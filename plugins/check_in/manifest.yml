name: check-in
version: 1.0.0
description: Offers to nudge or stop a long turn
trust_level: reviewed
plugin: {file: plugin.py}
