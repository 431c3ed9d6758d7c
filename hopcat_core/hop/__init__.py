"""Hop's project files, read in place into the same types as hopcat's own."""
