//! Real servers and a fault proxy for tests and benchmarks.
