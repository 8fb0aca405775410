name: core
version: 1.0.0
description: The bundles that are on from the first run
includes: [guardrails, loop-guard, check-in]
# These need no install either, and stay unloaded until they are used.
standby: [mcp, rlm]
