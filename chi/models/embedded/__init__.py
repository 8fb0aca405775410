"""The built-in host: a llama.cpp server that chi starts, shares and lets go."""
