"""The `formwork` command."""
