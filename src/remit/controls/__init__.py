"""The limits around a run's code, one file a control. All of it runs on the private loop, except `hooks`."""
