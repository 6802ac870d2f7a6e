"""Analyses call plugins on the folds that they own, and read or write no file."""
