"""Task files, the runner and graders."""
