"""Django's PostgreSQL backend, with a connection that comes back after it is lost."""
