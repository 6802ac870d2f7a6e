from neuroharm.readers.options import for_regions  # noqa: F401
