"""The fast engine: one planner, one attention layout and one beam search for every model family."""
