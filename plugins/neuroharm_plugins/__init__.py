"""The built-in plugins. Each subpackage registers in a light ``__init__`` and computes elsewhere."""
