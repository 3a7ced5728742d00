"""Stage 5: prompts under each setting, as data that holds no model's template."""
