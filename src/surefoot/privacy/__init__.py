"""What must never be stored or logged."""
