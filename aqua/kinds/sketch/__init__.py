"""Sketches of one column, which the warehouse fills by GROUP BY with its own hash."""
