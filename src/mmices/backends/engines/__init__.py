"""The engines that run local weights: ours, and other people's unmodified code as its judge."""
