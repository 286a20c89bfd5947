"""Runs: the queue, the apply gate, and the worker that drives the engine."""
