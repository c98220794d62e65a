"""reclick as scikit-learn estimators. They need the extra `sklearn`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from reclick import api
from reclick.data import Source, as_polars
from reclick.errors import InputError
from reclick.losses import LOSSES
from reclick.settings import flat

__all__ = ["Classifier", "Regressor"]

_WEIGHT = "sample_weight of fit"


class _Estimator(BaseEstimator):
    _usual_loss: ClassVar[str]

    def __init__(
        self,
        *,
        model: str | None = None,
        loss: str | None = None,
        schedule: str | None = None,
        epochs: int | None = None,
        ensemble: int | None = None,
        batch_size: int | None = None,
        dim: int | None = None,
        history: int | None = None,
        user: str | None = None,
        item: str | None = None,
        time: str | None = None,
        ignore: str | Sequence[str] | None = None,
        metric: str | None = None,
        seed: int | None = None,
        device: str | None = None,
        join: Source | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.loss, self.schedule, self.epochs = model, loss, schedule, epochs
        self.ensemble, self.batch_size, self.dim, self.history = ensemble, batch_size, dim, history
        self.user, self.item, self.time, self.ignore = user, item, time, ignore
        self.metric, self.seed, self.device = metric, seed, device
        self.join, self.settings = join, settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _train(self, rows: pl.DataFrame, y: Any, labels: NDArray[Any], sample_weight: Any) -> None:
        """scikit-learn does the testing, so no test rows are split off."""
        check_consistent_length(rows, labels, sample_weight)
        taken = {name.casefold() for name in rows.columns}
        wanted = getattr(y, "name", None), "label", "y of fit"
        label = next(n for n in wanted if n and isinstance(n, str) and n.casefold() not in taken)
        settings: dict[str, Any] = {"split.test": 0, "loss": self._usual_loss, "label": label}
        options = self.get_params(deep=False)
        if not hasattr(self, "feature_names_in_"):
            # An array's columns are numbers, but for those that an argument gives a role.
            roles = self.user, self.item, self.time, self.ignore, self.settings
            named = re.findall(r"\bx\d+\b", str(roles))
            settings["columns.number"] = [name for name in rows.columns if name not in named]
        rows = rows.with_columns(pl.Series(label, labels))
        if sample_weight is not None:
            weights = column_or_1d(sample_weight, dtype=np.float64)
            rows, settings["weight"] = rows.with_columns(pl.Series(_WEIGHT, weights)), _WEIGHT
        options["settings"] = flat(settings, self.settings or {})
        loss = self.loss or options["settings"]["loss.name"]
        if (LOSSES.named(loss).meaning == "value") != is_regressor(self):
            other = "Classifier" if is_regressor(self) else "Regressor"
            raise InputError(f"The loss {loss} does not suit this estimator. Use {other}.")
        self.model_ = api.train(rows, progress=False, **options)

    def _frame(self, given: Any, reset: bool) -> pl.DataFrame:
        """A frame keeps its types and its text. An array holds numbers, or was such a frame."""
        if isinstance(given, pl.LazyFrame) or hasattr(given, "column_names"):
            given = as_polars(given)
        names = None if reset else getattr(self, "feature_names_in_", None)
        is_named = all(isinstance(name, str) for name in getattr(given, "columns", [0]))
        is_frame = is_named and (reset or names is not None)
        checked = validate_data(
            self, given, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan",
            dtype=np.float64 if names is None else None, ensure_min_samples=1 + reset,
        )  # fmt: skip
        if is_frame:
            return as_polars(given.reset_index(drop=True) if hasattr(given, "iloc") else given)
        names = [f"x{at}" for at in range(checked.shape[1])] if names is None else names
        columns = checked.T.tolist() if checked.dtype == object else checked.T
        return pl.DataFrame(dict(zip(names, columns, strict=True)), strict=False)

    def _scores(self, given: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.model_.predict(self._frame(given, reset=False), join=self.join)


class Classifier(ClassifierMixin, _Estimator):
    """For two classes. The arguments are those of `reclick.train`, and `model_` is its result."""

    _usual_loss = "bce"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        rows, labels = self._frame(X, reset=True), _labels(self, y, None)
        check_classification_targets(labels)
        if (kind := type_of_target(labels)) != "binary":
            raise InputError(f"Only binary classification is supported, and y is {kind}.")
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. For a log of events, use reclick.train.")
        self._train(rows, y, codes, sample_weight)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        is_second = self._scores(X) > 0.5
        return np.asarray(self.classes_[is_second.astype(int)])


class Regressor(RegressorMixin, _Estimator):
    """For values, with the loss `mse` or `ziln`. Otherwise it is like `Classifier`."""

    _usual_loss = "mse"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        self._train(self._frame(X, reset=True), y, _labels(self, y, np.float64), sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        return self._scores(X)


def _labels(estimator: _Estimator, given: Any, dtype: type | None) -> NDArray[Any]:
    if given is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    checked = check_array(given, ensure_2d=False, dtype=dtype, input_name="y")
    return np.asarray(column_or_1d(checked, warn=True))
