"""Views of a group for people and other tools. Each is its own module, so that it is imported alone."""
