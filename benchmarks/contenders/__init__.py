"""The loaders under test. Each imports its own packages only when it is run."""
