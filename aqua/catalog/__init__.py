"""Which synopses exist, and what is known of the tables and their keys."""
