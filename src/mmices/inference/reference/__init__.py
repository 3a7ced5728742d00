"""The reference engine: other people's unmodified code, as the judge of our answers and the baseline of our speed."""
