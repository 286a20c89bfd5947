"""People, organizations, projects, access, audit and encryption."""
