"""How few people are too few to describe."""

FEWEST_DESCRIBED = 5
"""Of fewer people than this, a group report or a model file gives only the count."""
