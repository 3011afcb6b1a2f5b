"""Where a task's passing and failing runs part."""
