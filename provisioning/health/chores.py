def tend() -> None:
    """For the scheduler, every few seconds."""
