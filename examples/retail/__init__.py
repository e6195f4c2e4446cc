"""A multi-turn agent for the retail shop of tau-bench (Sierra, MIT licence). Start reading at `rules.py`."""
