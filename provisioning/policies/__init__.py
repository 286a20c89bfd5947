"""OPA policy sets: their files, where they apply, and what they said about each run."""
