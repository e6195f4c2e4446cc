"""The tool loop and its conversation."""
