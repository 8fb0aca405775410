"""Model servers: wire formats, retries and the embedded engine."""
