"""The private registry: modules and their immutable versions."""
