"""What happens before and after one model call: runs, arms, injection and recording."""
