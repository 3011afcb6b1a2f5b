"""A scripted support desk: unique tickets, few outcomes, and a write after a confirmation."""
