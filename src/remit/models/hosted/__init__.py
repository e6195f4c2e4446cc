"""Adapters on the providers' own SDKs. An SDK is imported when its model is first called."""
