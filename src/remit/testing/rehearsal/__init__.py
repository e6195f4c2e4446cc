"""Running a workflow on a virtual clock, under faults or from a stored journal."""
