"""Stage 7: scores, from 0 to 100 per query (CIDEr can exceed 100)."""
