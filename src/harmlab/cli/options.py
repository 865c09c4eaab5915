"""Options that several commands share."""

from typing import Annotated

import typer

MODEL_HELP = "A known name (see `harmlab models`), a GGUF path, hf:REPO, ollama:NAME, or a server's base URL."
JUDGE_HELP = "rule, small, llm or cascade."

Source = Annotated[str, typer.Argument(help="A run's folder, recording:NAME, or a table of results.")]
RunFolder = Annotated[str, typer.Argument(help="A run's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
