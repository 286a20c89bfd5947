"""Routes that programs rather than people use."""
