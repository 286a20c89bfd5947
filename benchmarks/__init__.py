"""Measurements of the portal, as ratios taken within one run."""
