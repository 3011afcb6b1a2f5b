"""The whole loop on a bundled agent."""
