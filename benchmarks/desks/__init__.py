"""Both TechNova desks on whole conversations. See docs/agent-desk.md for the commands."""
