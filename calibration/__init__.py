"""Measuring how well Aqua keeps its promises on any warehouse."""
