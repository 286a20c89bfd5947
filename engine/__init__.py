"""Everything that reads modules or starts OpenTofu. Nothing here knows Django."""
