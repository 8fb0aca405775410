name: dev
version: 1.0.0
description: More bundles for everyday programming
includes: [btw, mcp, skills]
