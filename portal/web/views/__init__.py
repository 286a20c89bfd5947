"""One module per area. Views read and call services; they never save."""
