"""``python -m benchmarks`` times Renal. Each accuracy study is ``python -m benchmarks.NAME``."""
