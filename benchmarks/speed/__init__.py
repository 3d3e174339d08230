"""The timed jobs: each file has `rows()`, which yields the rows of its table in docs/performance.md."""
