"""From a query's text to its normal form, and what can be proved about that form."""
