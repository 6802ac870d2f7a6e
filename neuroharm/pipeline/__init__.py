"""Whole runs: options in, derivatives and report out."""
