"""Drawing fresh samples of a step safely, within a budget."""
