"""The groups of ``python -m benchmarks``. Each takes a ``Run``, and yields rows and notes."""
