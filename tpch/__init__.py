"""The TPC-H benchmark: its data, its 22 queries, and Aqua against the warehouse on them."""
