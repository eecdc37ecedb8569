"""Typed settings, and the recipes that fill them in."""
