"""Back ends: prompts in, predictions out. Each module here that defines `BACKEND` is one."""
