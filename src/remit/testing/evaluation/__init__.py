"""Comparing variants of a workflow over a file of cases."""
