"""Terraform and environment variables, and which of them wins."""
