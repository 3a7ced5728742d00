"""Stage 3: the image and text features that selection compares."""
