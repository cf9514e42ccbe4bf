"""Aqua over HTTP."""
