"""Backups that can be restored by a later release, and into either kind of database."""
