"""Makes the outputs in tests/fixtures/outputs, and scores the checks on them."""
