"""What a region is: its name, side, measure and atlas."""
