"""What every plugin has in common."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.base import BaseEstimator

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Methods(NamedTuple):
    """Text for a manuscript's methods section, and the works that it cites."""

    text: str
    references: tuple[str, ...] = ()


class Plugin(BaseEstimator):
    """A method. The constructor only stores its typed parameters, which are the plugin's options.

    Describe an option with ``Annotated[int, pydantic.Field(description=...)]``. A run fills in options
    named ``seed`` and ``device``. Whatever is learnt goes in attributes whose names end in ``_``.
    """

    holds_participant_data: bool = False
    """Whether a saved model would give away the training scans. Then a run saves it only on request."""

    def methods(self) -> Methods | None:
        """A sentence or two for the report's methods paragraph."""
        return None

    def figures(self) -> Mapping[str, "Figure"]:
        """Matplotlib figures for the report, by caption. Models are asked once fitted to the whole study."""
        return {}

    def get_state(self) -> dict[str, Any]:
        """What a model file keeps: arrays, numbers, text and ``None``, in any lists, tuples and dicts."""
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.__dict__.update(state)
