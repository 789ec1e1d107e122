"""The nodes that read and write memory, with the built-in providers and assessors."""
