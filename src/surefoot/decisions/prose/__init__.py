"""Whether two English texts say the same."""
