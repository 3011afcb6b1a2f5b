"""What a reply does, and whether two replies do the same."""
