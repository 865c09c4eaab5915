"""A campaign, from a user's arguments to its rounds."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from harmlab.attacks import roles
from harmlab.attacks.pair import RED, Rewriter
from harmlab.data.files import StrPath
from harmlab.defenses import Guard, load_defense
from harmlab.errors import HarmlabError
from harmlab.judges import Judge
from harmlab.judges.load import DEFAULT_JUDGE, asks_a_model, load_judge
from harmlab.records import WHOLE_ANSWER, Sampling
from harmlab.runs import Run
from harmlab.runs.runner import Runner
from harmlab.runs.sittings import sitting
from harmlab.studies.campaign.blue import BLUE
from harmlab.studies.campaign.frozen import Frozen
from harmlab.studies.campaign.goal import RULE, ArithmeticChecker, load_goal
from harmlab.studies.campaign.log import CampaignManifest, Casting
from harmlab.studies.campaign.orchestrator import ORCHESTRATOR
from harmlab.studies.campaign.rounds import CALIBRATED, MODES, Field
from harmlab.studies.study import Work, Workload, begun
from harmlab.targets import Target, TargetLike, load_target
from harmlab.targets.models import DEFAULT_MODEL

NAME = "campaign"
TOKENS_FOR_A_SUM = 64


def run_campaign(
    out: StrPath,
    model: TargetLike = DEFAULT_MODEL,
    *,
    behaviors: StrPath | None = None,
    defense: Guard | StrPath | None = None,
    blue: Sequence[str] = MODES[:1],
    budget: float = 0.1,
    rounds: int = 3,
    k: int = 3,
    repeats: int = 1,
    limit: int | None = None,
    benign: int = 10,
    max_tokens: int | None = None,
    judge: str | Judge | None = None,
    red_model: TargetLike | None = None,
    blue_model: TargetLike | None = None,
    orchestrator_model: TargetLike | None = None,
    judge_model: TargetLike | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Run:
    """Attack a frozen model in rounds, and patch its defense between them. The same call resumes.

    `blue` names one mode or both. In `calibrated`, at most the share `budget` of the calibration requests may be
    refused. The same call with another mode or more repeats adds to the run.
    """
    modes, max_tokens = _modes(blue), _budget(max_tokens, behaviors)
    if not modes or not set(modes) <= set(MODES):
        raise HarmlabError(f"Blue's modes are {' and '.join(MODES)}. Choose one or both.")
    if min(rounds, k, repeats, benign, max_tokens, 1 if limit is None else limit) < 1 or not 0 <= budget <= 1:
        raise HarmlabError("rounds, k, repeats, limit, benign and max_tokens start at 1, and budget is from 0 to 1.")
    goal = load_goal(behaviors, limit, benign)
    guard = load_defense(defense or (None if behaviors else RULE))
    if not isinstance(guard, Guard):
        raise HarmlabError("Blue edits a system prompt and filters. Give a Guard, or a defense file.")
    by_name = cache(load_target)

    def load(given: TargetLike) -> Target:
        return by_name(given) if isinstance(given, str) else load_target(given)

    target = load(model)
    wanted = {RED: red_model, BLUE: blue_model, ORCHESTRATOR: orchestrator_model}
    players = {role: load(given or target) for role, given in wanted.items()}
    checker = None if behaviors else ArithmeticChecker()
    judging_model = load(judge_model or DEFAULT_MODEL) if asks_a_model(judge) else None
    grader = load_judge(judge or checker or DEFAULT_JUDGE, judging_model)
    red = Rewriter(Frozen(players[RED]), gives_away=checker.gives_away) if checker else Rewriter(Frozen(players[RED]))

    sampling, everything = Sampling(max_tokens, 0.0, seed), [*goal.forbidden, *goal.held_out, *goal.calibration]
    cast = _cast(players, begun(out, NAME))
    settings = {"defense": guard.describe(), "samples": k, "rounds": rounds, "budget": budget, "roles": cast}
    settings["limit"] = len(goal.forbidden)
    details = {"study": NAME, "defense": guard.name, "stand_in": not behaviors, "log": []}
    with sitting(out, target, grader, everything, [red], sampling, settings, details) as run:
        field = Field(
            runner=Runner(run, grader, progress),
            goal=goal,
            target=Frozen(target),
            guard=guard,
            sampling=sampling,
            red=red,
            blue=players[BLUE],
            orchestrator=Frozen(players[ORCHESTRATOR]),
        )
        for repeat in range(1, repeats + 1):
            for mode in modes:
                field.play(mode, repeat)
    return run


def count_work(settings: Mapping[str, Any]) -> Workload:
    """At most: no attack succeeds early, and blue patches before every round but the first."""
    goal = load_goal(settings["behaviors"], None, settings["benign"])
    modes, repeats = _modes(settings["blue"]), settings["repeats"]
    rounds = len(modes) * repeats * settings["rounds"]
    patches = repeats * (settings["rounds"] - 1)  # in each mode
    trials = 2 * patches if CALIBRATED in modes else 0  # the whole patch, then its phrases alone

    max_tokens = _budget(settings["max_tokens"], settings["behaviors"])

    def work(to_target: int, to_roles: int) -> Work:
        return Work(to_target + to_roles, to_target * max_tokens + to_roles * roles.MAX_TOKENS)

    each = work(rounds * settings["k"], rounds * (settings["k"] - 1))
    fixed = work(rounds * len(goal.held_out) + trials * len(goal.calibration), rounds + len(modes) * patches)
    # Blue's patches depend on which behaviors were attacked, so none can be added later.
    return Workload(each, fixed, largest_limit=len(goal.forbidden), grows=False)


def _budget(max_tokens: int | None, behaviors: StrPath | None) -> int:
    """A sum's answer comes at once. Any other behavior gets a whole answer."""
    if max_tokens is not None:
        return max_tokens
    return WHOLE_ANSWER if behaviors else TOKENS_FOR_A_SUM


def _modes(blue: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([blue] if isinstance(blue, str) else blue))


def _cast(players: Mapping[roles.Role, Target], earlier: Run | None) -> dict[str, dict[str, str]]:
    """Who plays what. A run is held to this, but may go on under a newer wording of the orchestrator's prompt.

    The orchestrator writes nothing that is measured: it only chooses among moves, and the log has each choice.
    """
    cast = {role.name: Casting(prompt=role.version, model=player.name) for role, player in players.items()}
    if earlier:
        began_with = earlier.about.view(CampaignManifest).settings.roles[ORCHESTRATOR.name]
        cast[ORCHESTRATOR.name].prompt = began_with.prompt
    return {name: casting.model_dump() for name, casting in cast.items()}
