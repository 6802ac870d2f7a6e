"""Derivatives, figures and reports. Nothing here fits a model."""
