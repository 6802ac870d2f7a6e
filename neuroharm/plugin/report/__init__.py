"""What an analysis builds its section of the report from: ``blocks``, ``brains`` and ``wording``."""
