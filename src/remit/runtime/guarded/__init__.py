"""The gate in front of another framework's agent. Each call is a run, and a conversation is a chat."""
