"""Us and a baseline side by side, in one run, with the same dtype and threads. See docs/performance.md."""
