"""How runs are put to people, in the terminal and in the console alike."""
