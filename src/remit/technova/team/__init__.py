"""The desk that agents run. Start reading at `desk.py`."""
