"""Workspaces and everything that happens to them."""
