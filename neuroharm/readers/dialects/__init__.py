"""From headings to regions."""
