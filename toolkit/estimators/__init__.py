"""One scikit-learn classifier for each model: `model("pin-gtbsvm", ...)` or `PinGTBSVM(...)`."""

from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from marginlab.estimators.classifier import Classifier, CollapsedPlaneWarning
from marginlab.formulations.models import MODELS, Model
from marginlab.formulations.models.base import parameters


def _classifier(base: type[Model]) -> type[Classifier]:
    namespace: dict[str, Any] = {"__module__": __name__}
    if base.planes == 2:
        namespace |= {"__annotations__": {"rule": str}, "rule": base.default_rule}
    namespace["__doc__"] = f"{base.__doc__}\n\n    {Classifier.__doc__}"
    return parameters(type(base.__name__, (Classifier, base), namespace))


ESTIMATORS = {name: _classifier(base) for name, base in MODELS.items()}
globals().update({estimator.__name__: estimator for estimator in ESTIMATORS.values()})


def model_names() -> list[str]:
    """The names that `model` takes, paper by paper."""
    return list(ESTIMATORS)


def model(name: str, /, **params: Any) -> Any:
    """The classifier of this name, with these parameters."""
    if name not in ESTIMATORS:
        close = get_close_matches(str(name).lower(), ESTIMATORS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"there is no model {name!r}.{hint} The models: {', '.join(ESTIMATORS)}")
    known = [field.name for field in fields(ESTIMATORS[name])]
    if unknown := [key for key in params if key not in known]:
        raise ValueError(
            f"{name} has no parameter {unknown[0]!r}; its parameters: {', '.join(known)}"
        )
    return ESTIMATORS[name](**params)


__all__ = ["Classifier", "CollapsedPlaneWarning", "model", "model_names"]
__all__ += [estimator.__name__ for estimator in ESTIMATORS.values()]
