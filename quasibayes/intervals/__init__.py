"""Named intervals, profiles, and the check for weak identification."""
