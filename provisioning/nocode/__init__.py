"""Offerings, and the orders, changes, upgrades and deletions made through forms."""
