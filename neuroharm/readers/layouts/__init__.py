"""Which files an input has, and what each holds."""
