"""What DIEN and MIMN share."""

from torch import Tensor

from reclick.embeddings import Field
from reclick.networks.base import Inputs, Output
from reclick.networks.histories import Interest


class RecurrentInterest(Interest):
    """Goes through a history in order. It is called with the query, the tokens and their steps."""

    def read(self, query: Tensor, tokens: Tensor, inputs: Inputs, history: Field) -> Output:
        output: Output = self(query, tokens, inputs.steps(history))
        return output
