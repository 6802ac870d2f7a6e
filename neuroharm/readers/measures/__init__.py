"""Which regions are used, and their values."""
