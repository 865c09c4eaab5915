"""Make the small judge's word vectors: what all-MiniLM-L6-v2 (Apache-2.0) makes of each word alone.

Usage: python -m tools.make_word_vectors   (needs the `convert` extra)
"""

import numpy as np
import torch
from sklearn.decomposition import PCA
from transformers import AutoModel, AutoTokenizer

from harmlab.data.files import bundled
from harmlab.judges.meaning import FORMAT, WIDTH, word_key

SOURCE = "sentence-transformers/all-MiniLM-L6-v2"


def main() -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(SOURCE), AutoModel.from_pretrained(SOURCE)
    words = {word: id for word, id in tokenizer.vocab.items() if word.isascii() and word.isalpha() and len(word) > 2}
    ordered = sorted(words, key=word_key)
    ids = torch.tensor([[tokenizer.cls_token_id, words[word], tokenizer.sep_token_id] for word in ordered])
    with torch.no_grad():
        states = torch.cat([model(batch).last_hidden_state.mean(dim=1) for batch in ids.split(512)]).numpy()
    vectors = PCA(WIDTH, svd_solver="full").fit_transform(states)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez_compressed(
        bundled("judges/words.npz"),
        format=FORMAT,
        keys=np.array([word_key(word) for word in ordered], np.uint32),
        vectors=np.round(vectors * 50).astype(np.int8),
        ranks=np.array([words[word] for word in ordered], np.uint16),  # The vocabulary lists common words first.
    )


if __name__ == "__main__":
    main()
