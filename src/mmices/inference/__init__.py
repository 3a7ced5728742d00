"""Stage 6: answering prompts, with either engine, and never the same prompt twice."""
