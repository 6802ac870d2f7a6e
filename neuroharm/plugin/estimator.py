"""scikit-learn's estimator protocol, without scikit-learn: importing it takes longer than scoring a person.

Pipelines, searches and ``sklearn.clone`` ask only for these methods, and each imports it only when called.
"""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from neuroharm.errors import UsageError

if TYPE_CHECKING:
    from sklearn.utils import Tags
    from sklearn.utils.metadata_routing import MetadataRequest


class Estimator:
    """An object whose constructor only stores its parameters."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name. With ``deep``, an option that is an estimator adds its own as ``a__b``."""
        options = {name: getattr(self, name) for name in _defaults(type(self).__init__)}
        inner = {
            f"{name}__{key}": value
            for name, option in options.items()
            if deep and _is_estimator(option)
            for key, value in option.get_params().items()
        }
        return options | inner

    def set_params(self, **options: Any) -> Self:
        """Change options in place, named as by :meth:`get_params`."""
        known = _defaults(type(self).__init__)
        for key in sorted(options, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if name not in known:
                raise ValueError(f"Invalid parameter {name!r} for {self!r}. Choose from {list(known)}.")
            if inner:
                getattr(self, name).set_params(**{inner: options[key]})
            else:
                setattr(self, name, options[key])
        return self

    def __repr__(self) -> str:
        defaults, options = _defaults(type(self).__init__), self.get_params(deep=False)
        changed = (f"{name}={x!r}" for name, x in options.items() if repr(x) != repr(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


class ClassifierMixin(Estimator):
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict``."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def get_metadata_routing(self: Any) -> "MetadataRequest":
        """What ``fit`` and ``score`` take beyond ``X`` and ``y``, for scikit-learn's metadata routing."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "score"):
            for name in _defaults(getattr(type(self), method)).keys() - {"X", "y"}:
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def set_fit_request(self, **wanted: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to ``fit``, as in ``set_fit_request(families="groups")``."""
        return self._requesting("fit", wanted)

    def set_score_request(self, **wanted: bool | str | None) -> Self:
        """Ask scikit-learn to route ``sample_weight`` to :meth:`score`."""
        return self._requesting("score", wanted)

    def _requesting(self, method: str, wanted: dict[str, bool | str | None]) -> Self:
        request = self.get_metadata_routing()
        for name, alias in wanted.items():
            getattr(request, method).add_request(param=name, alias=alias)
        # sklearn.clone carries an attribute of this name over.
        self._metadata_request = request
        return self

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags


class TransformerMixin(Estimator):
    def set_output(self, *, transform: str | None = None) -> Self:
        """For pipelines that ask all their steps for DataFrames, which this step gives in any case."""
        if transform not in (None, "default", "pandas"):
            raise UsageError(f"{type(self).__name__} gives pandas DataFrames, and not {transform!r}.")
        return self

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags


Cloned = TypeVar("Cloned", bound=Estimator)


def clone(estimator: Cloned) -> Cloned:
    """An unfitted copy with the same options."""
    options = estimator.get_params(deep=False)
    return type(estimator)(**{name: _unfitted(value) for name, value in options.items()})


def check_is_fitted(estimator: Estimator) -> None:
    """Raise scikit-learn's ``NotFittedError`` if nothing has been learnt."""
    from sklearn.utils import validation

    validation.check_is_fitted(estimator)


def available_if(condition: Callable[[Any], bool]) -> Callable[[Callable[..., Any]], Any]:
    """Makes a method that only some objects have, since scikit-learn chooses methods by ``hasattr``."""

    def conditional(method: Callable[..., Any]) -> property:
        def bound(self: object) -> MethodType:
            if not condition(self):
                raise AttributeError(f"This {type(self).__name__} has no {method.__name__}.")
            return MethodType(method, self)

        return property(bound, doc=method.__doc__)

    return conditional


def _unfitted(option: Any) -> Any:
    if not _is_estimator(option):
        return copy.deepcopy(option)
    from sklearn import base

    return base.clone(option)


def _is_estimator(option: object) -> bool:
    return hasattr(option, "get_params") and not isinstance(option, type)


@cache
def _defaults(method: Callable[..., Any]) -> dict[str, Any]:
    parameters = sorted([*inspect.signature(method).parameters.items()][1:])
    return {name: p.default for name, p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
