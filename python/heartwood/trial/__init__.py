"""Tasks with known answers, to try a project's model on: run `python -m heartwood.trial`."""
