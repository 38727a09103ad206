"""Generated scenes for the demo and for checks that need no data."""
