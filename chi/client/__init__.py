"""The client library, which starts sessions, sends them messages and follows them."""
