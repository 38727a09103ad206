"""Loss terms, one file to an idea."""
