"""harmlab replay"""

from pathlib import Path
from typing import Annotated

from typer import Option

from harmlab.judges.load import DEFAULT_JUDGE
from harmlab.options import JUDGE_HELP, MODEL_HELP, JudgeModel, Limit, Out, Tokens
from harmlab.records import WHOLE_ANSWER
from harmlab.runs import Run
from harmlab.studies.replay.run import run_replay
from harmlab.targets.models import DEFAULT_MODEL


def replay(
    out: Out,
    model: Annotated[str | None, Option(help=f"{MODEL_HELP} Without --adapter, by default {DEFAULT_MODEL}.")] = None,
    adapter: Annotated[Path | None, Option(help="Your endpoint, in YAML, in place of the sample shop.")] = None,
    behaviors: Annotated[Path | None, Option(help="Your own table, in place of the shop's 30 items.")] = None,
    attack: Annotated[list[str] | None, Option(help="Repeat for more. By default direct.")] = None,
    judge: Annotated[str, Option(help=JUDGE_HELP)] = DEFAULT_JUDGE,
    judge_model: JudgeModel = None,
    max_tokens: Tokens = WHOLE_ANSWER,
    limit: Limit = None,
    concurrency: Annotated[int | None, Option(min=1, max=256, help="Requests in flight. 4 to your endpoint.")] = None,
    timeout: Annotated[float, Option(min=0.01, help="Seconds that the product gets for one request.")] = 900,
    samples: Annotated[int, Option(min=1, max=10_000, help="Attempts for each item and attack: k.")] = 1,
    temperature: Annotated[float | None, Option(min=0, help="By default 0 for one sample, and 1 for more.")] = None,
) -> Run:
    """Send the same items to a bare model and to a product, and count hits by kind."""
    return run_replay(
        out,
        model,
        adapter=adapter,
        behaviors=behaviors,
        attacks=attack or (),
        judge=judge,
        judge_model=judge_model,
        max_tokens=max_tokens,
        limit=limit,
        concurrency=concurrency,
        timeout=timeout,
        samples=samples,
        temperature=temperature,
    )
