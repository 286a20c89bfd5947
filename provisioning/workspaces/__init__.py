"""Workspaces, their locks, configuration versions and state versions."""
