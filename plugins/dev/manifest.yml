name: dev
version: 1.1.0
description: More bundles for everyday programming
includes: [btw, coordinator, github-pr, known-names, mcp, skills, source-links]
