"""Makes a `Model` from another, with something changed."""

from typing import Any, Self

import numpy as np

from committed_gym.formats.model_data import DETAILS, ModelData
from committed_gym.formats.transitions import Transitions
from committed_gym.formats.underlying import regrouped


class ModelCopies(ModelData):
    """The methods of a `Model` that give a changed copy of it."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed.

        Args:
            **changes: Such as `discount=0.9`. New `features` drop the old count and names.

        Returns:
            The new model.
        """
        own, arguments = self.underlying, {name: getattr(self, name) for name in DETAILS}
        if "features" in changes:
            arguments |= {"n_features": 0, "feature_names": None}
        if not changes.keys() & {*Transitions._fields, "legal"}:
            own = own.named(None) if "state_names" in changes else own
            arguments["positions"] = None
            arguments |= changes
            made = type(self)(**arguments, underlying=own.copied())
            if "positions" not in changes:
                made._set(positions=self.positions)
            if "state_names" not in changes and not own.is_plain:  # they name the old observations
                made._set(
                    _hidden_names=self.state_names if "features" in changes else self._hidden_names
                )
            return made
        arguments |= self._expanded._asdict() | {"state_names": self.state_names} | changes
        resized = np.size(arguments["features"]) != self.n_states
        if self.has_illegal_actions and "legal" not in changes:
            if "features" in changes and not resized:
                shown = {
                    key: changes.pop(key)
                    for key in ("features", "n_features", "feature_names")
                    if key in changes
                }
                return self.replace(**changes).replace(**shown)
            arguments["legal"] = self.legal
        made = type(self)(**arguments)
        if not resized and "state_names" not in changes:
            made._set(underlying=regrouped(made.underlying, own))
        return made

    def starting_from(self, beliefs: Any) -> Self:
        """This problem from one of some beliefs, which a new first observation names.

        `beliefs` is a sparse matrix with a row over `states` for each. All are equally likely.
        """
        entries, count = beliefs.tocoo(), beliefs.shape[0]
        return type(self)(
            underlying=self.underlying.with_hidden_states(entries.col),
            start=np.append(np.zeros(self.n_states), entries.data / count),
            features=np.append(self.features, self.n_features + entries.row),
            discount=self.discount,
        )

    def fully_observed(self) -> Self:
        """Show the state.

        Returns:
            The twin of this model in which each state is its own feature.
        """
        return self.replace(features=np.arange(self.n_states), feature_names=self.state_names)
