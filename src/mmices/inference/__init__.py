"""Stage 6: answering prompts, and never the same prompt twice."""
