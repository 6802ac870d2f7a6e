"""Each person's measures and, given a model, their z-scores, map and page."""

from neuroharm.outputs.participant.files import write_participants
