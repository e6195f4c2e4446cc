"""Runs workflow code so that it can be run again from its journal with the same result."""
