"""Policy sets as files, and OPA."""
