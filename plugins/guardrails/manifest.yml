name: guardrails
version: 1.0.0
description: Asks before commands that publish, destroy, or change how chi behaves
scope: system
trust_level: reviewed
