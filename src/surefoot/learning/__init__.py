"""From recorded steps to guidelines that have passed a trial, and their retirement."""
