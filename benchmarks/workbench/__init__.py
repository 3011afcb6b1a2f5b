"""What Surefoot does for a tool-calling agent on WorkBench, with no outcomes."""
