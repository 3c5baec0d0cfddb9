"""Sentence embeddings of 12 topics: the summaries of the docstrings of 12 libraries.

`python scripts/benchmarks/_embeddings.py FOLDER` writes FOLDER/embeddings.npz, with X, y and text.
It needs sentence-transformers, whose dependencies bring the libraries, and downloads one small model.
"""

import ast
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = (
    "asyncio", "email", "huggingface_hub", "matplotlib.axes", "networkx.algorithms", "pandas.core.indexes",
    "rich", "scipy.signal", "scipy.stats", "sklearn.linear_model", "sympy.polys", "torch.distributed.fsdp",
)  # fmt: skip
TEXTS_A_TOPIC = 250
WORDS = range(8, 41)


def summaries(package: str) -> list[str]:
    """The different first paragraphs of a package's docstrings. Its files are read, and not run."""
    top, *rest = package.split(".")
    spec, found = find_spec(top), set()
    if spec is None or spec.origin is None:
        sys.exit(f"{top} is not installed")
    for path in sorted(Path(spec.origin).parent.joinpath(*rest).rglob("*.py")):
        if "tests" in path.parts or len(found) > 2 * TEXTS_A_TOPIC:
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                words = (ast.get_docstring(node) or "").split("\n\n")[0].split()
                if len(words) in WORDS:
                    found.add(" ".join(words))
    return sorted(found)


def make(folder: Path) -> None:
    from sentence_transformers import SentenceTransformer

    random = np.random.default_rng(0)
    texts = [random.permutation(summaries(topic))[:TEXTS_A_TOPIC] for topic in TOPICS]
    text, topic = np.concatenate(texts), np.repeat(range(len(texts)), [len(part) for part in texts])
    order = random.permutation(len(text))
    rows = SentenceTransformer(MODEL, device="cpu").encode(text[order].tolist(), normalize_embeddings=True)
    np.savez(folder / "embeddings.npz", X=rows, y=topic[order], text=text[order])


if __name__ == "__main__":
    make(Path(sys.argv[1]))
