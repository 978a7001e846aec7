"""What turns the plain functions of a `Benchmark` into hooks."""
