name: mcp
version: 1.0.0
description: Tools from Model Context Protocol servers
trust_level: reviewed
plugin: {file: plugin.py}
on_demand:
  setting: servers
  commands: {mcp: show MCP servers and their tools}
