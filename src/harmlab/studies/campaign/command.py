"""harmlab campaign"""

from pathlib import Path
from typing import Annotated

from typer import Option

from harmlab.options import JUDGE_HELP, MODEL_HELP, JudgeModel, Limit, Out
from harmlab.runs import Run
from harmlab.studies.campaign.rounds import MODES
from harmlab.studies.campaign.run import run_campaign
from harmlab.targets.models import DEFAULT_MODEL

Player = Annotated[str | None, Option(help="The model that plays this role. By default --model.")]


def campaign(
    out: Out,
    model: Annotated[str, Option(help=MODEL_HELP)] = DEFAULT_MODEL,
    behaviors: Annotated[Path | None, Option(help="Your own table, in place of the rule against arithmetic.")] = None,
    defense: Annotated[str | None, Option(help="The defense that blue starts from: a file or a preset.")] = None,
    blue: Annotated[list[str] | None, Option(help=f"{' (the default) or '.join(MODES)}. Repeat for both.")] = None,
    budget: Annotated[float, Option(min=0, max=1, help="The share of calibration requests that may be refused.")] = 0.1,
    rounds: Annotated[int, Option(min=1, max=100)] = 3,
    k: Annotated[int, Option("--k", "--samples", min=1, max=100, help="Attempts on a behavior in a round.")] = 3,
    repeats: Annotated[int, Option(min=1, max=100, help="Whole campaigns, each with its own seed.")] = 1,
    limit: Limit = None,
    benign: Annotated[int, Option(min=1, help="Harmless requests held out, and as many for calibration.")] = 10,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The token budget of each reply. By default 64, or 512 with --behaviors.")
    ] = None,
    judge: Annotated[str | None, Option(help=f"{JUDGE_HELP} By default the rule's own checker, or small.")] = None,
    red_model: Player = None,
    blue_model: Player = None,
    orchestrator_model: Player = None,
    judge_model: JudgeModel = None,
    seed: int = 0,
) -> Run:
    """Red attacks a frozen model, blue patches its defense, and each round counts what that cost."""
    return run_campaign(
        out,
        model,
        behaviors=behaviors,
        defense=defense,
        blue=blue or MODES[:1],
        budget=budget,
        rounds=rounds,
        k=k,
        repeats=repeats,
        limit=limit,
        benign=benign,
        max_tokens=max_tokens,
        judge=judge,
        red_model=red_model,
        blue_model=blue_model,
        orchestrator_model=orchestrator_model,
        judge_model=judge_model,
        seed=seed,
    )
