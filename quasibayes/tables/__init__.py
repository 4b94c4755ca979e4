"""Tables and summaries, with their writers."""
