"""The mathematics of Aqua's synopses: sizes, estimates and intervals. No SQL."""
