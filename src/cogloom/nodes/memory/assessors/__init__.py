"""The built-in assessors, one a file."""
