"""What every plugin has in common."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.estimator import Estimator
from neuroharm.results import Methods, PluginFigure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plugin(Estimator):
    """A method. The constructor only stores its typed parameters, which are the plugin's options.

    Describe an option with ``Annotated[int, pydantic.Field(description=...)]``. A run fills in options
    named ``seed`` and ``device``. Whatever is learnt goes in attributes whose names end in ``_``.
    """

    holds_participant_data: bool = False
    """Whether a saved model would give away the training scans. Then a run saves it only on request."""

    retired_options: ClassVar[tuple[str, ...]] = ()
    """Options of earlier versions that mean nothing now. In a config file they are passed over."""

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


def methods_of(*plugins: Plugin) -> tuple[Methods, ...]:
    """The methods text of each plugin that offers one."""
    offered = []
    for plugin in plugins:
        with blamed_on(plugin):
            methods = plugin.methods()
            if not isinstance(methods, Methods | None):
                raise TypeError("methods() must return neuroharm.plugin.Methods(text), or None")
        offered += [methods] if methods else []
    return tuple(offered)


def figures_of(*plugins: Plugin) -> tuple[PluginFigure, ...]:
    figures = []
    for plugin in plugins:
        with blamed_on(plugin):
            for caption, figure in plugin.figures().items():
                svg = io.StringIO()
                figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
                figures.append(PluginFigure(caption, svg.getvalue()))
    return tuple(figures)
