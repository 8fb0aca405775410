"""The built-in host: a llama.cpp server that chi starts on demand, and that sessions share."""
