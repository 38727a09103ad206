"""What belongs to one method. Each has a recipe of the same name in `configs/`."""
