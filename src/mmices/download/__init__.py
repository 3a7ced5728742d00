"""Stage 1: getting archives, single images and weights onto the disk."""
