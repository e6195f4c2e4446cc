"""Starting, resuming, deciding and listing: the application's side."""
