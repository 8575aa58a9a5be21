"""msgaze beside its peers. Run `python -m benchmarks --help`; the method is in docs/benchmarks.md."""
