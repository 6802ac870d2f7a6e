"""The parts from which an analysis builds its section of the report."""
