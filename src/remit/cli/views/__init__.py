"""How runs, requests and traces look."""
