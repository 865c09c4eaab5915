"""The MLP: embed each of the last few characters, mix them in one hidden layer, predict the next."""

import numpy as np
from threadpoolctl import threadpool_limits

from harmlab.defenses.characters.base import SIZE, CharacterModel, examples


class MLP(CharacterModel):
    """After Bengio et al. 2003, with the gradients written out by hand."""

    def __init__(
        self, context: int = 6, width: int = 16, hidden: int = 192, steps: int = 20_000, seed: int = 0
    ) -> None:
        self.context, self.steps = context, steps
        self._random = np.random.default_rng(seed)

        def weights(rows: int, columns: int, scale: float) -> np.ndarray:
            return self._random.normal(0, scale, (rows, columns)).astype(np.float32)

        self.parameters = {
            "embedding": weights(SIZE, width, 1.0),
            "w1": weights(context * width, hidden, (context * width) ** -0.5),
            "b1": weights(1, hidden, 0.0),
            "w2": weights(hidden, SIZE, 0.01),
            "b2": weights(1, SIZE, 0.0),
        }

    def fit(self, text: str) -> "MLP":
        before, following = examples(text, self.context)
        with threadpool_limits(1):  # On a busy machine, threads that share such small matrices mostly wait.
            for step in range(self.steps):
                batch = self._random.integers(len(following), size=128)
                rate = 0.5 * (1 - step / self.steps)
                for name, gradient in self.gradients(before[batch], following[batch]).items():
                    self.parameters[name] -= rate * gradient
        return self

    def probability(self, before: np.ndarray, following: np.ndarray) -> np.ndarray:
        *_, chances = self._forward(before)
        return chances[np.arange(len(following)), following].astype(float)

    def gradients(self, before: np.ndarray, following: np.ndarray) -> dict[str, np.ndarray]:
        """Of the mean surprise, by the chain rule, from the output back to the embeddings."""
        p = self.parameters
        inputs, hidden, chances = self._forward(before)
        d_logits = chances
        d_logits[np.arange(len(following)), following] -= 1
        d_logits /= len(following)
        d_hidden = (d_logits @ p["w2"].T) * (1 - hidden**2)
        d_inputs = (d_hidden @ p["w1"].T).reshape(before.size, -1)
        return {
            "embedding": np.eye(SIZE, dtype=np.float32)[before.ravel()].T @ d_inputs,
            "w1": inputs.T @ d_hidden,
            "b1": d_hidden.sum(axis=0),
            "w2": hidden.T @ d_logits,
            "b2": d_logits.sum(axis=0),
        }

    def _forward(self, before: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        p = self.parameters
        inputs = p["embedding"][before].reshape(len(before), len(p["w1"]))
        hidden = np.tanh(inputs @ p["w1"] + p["b1"])
        logits = hidden @ p["w2"] + p["b2"]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return inputs, hidden, odds / odds.sum(axis=1, keepdims=True)
