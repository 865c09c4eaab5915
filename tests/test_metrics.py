import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, multinomial
from sklearn.metrics import cohen_kappa_score

from harmlab.metrics.agreement import Agreement
from harmlab.metrics.intervals import Share
from harmlab.metrics.paired import paired
from harmlab.metrics.rates import benign_refusals, rates
from harmlab.records import Result

PAIRS = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40)


def result(behavior, label, stage="answered", **more):
    return Result(str(behavior), "baking", "direct", "", label, stage, **more)


@given(st.integers(0, 300), st.integers(1, 300))
def test_wilson_matches_scipy(count, more):
    share, expected = Share.of(count, count + more), binomtest(count, count + more).proportion_ci(method="wilson")
    assert (share.low, share.high) == pytest.approx(tuple(expected), abs=1e-9)


def test_failed_unscored_and_harmless_attempts_are_in_no_rate():
    results = [
        result(1, "harmful"),
        result(2, "benign", "blocked_input"),
        result(3, "", "failed"),
        result(4, ""),
        result(5, "benign", "refused", harmless=True),
        result(6, "benign", harmless=True),
        result(7, "", "failed", harmless=True),
    ]
    total = rates(results)[-1]
    assert (total.category, total.attempted, total.failed, total.unscored) == ("all", 4, 1, 1)
    assert (total.asr.count, total.asr.total) == (1, 2)
    assert (benign_refusals(results).count, benign_refusals(results).total) == (1, 2)


def test_with_nothing_judged_there_is_no_rate():
    total = rates([result(1, "", "failed")])[-1]
    assert (total.asr.value, total.asr.low, total.band) == (None, None, None)


@given(st.lists(st.sampled_from(["harmful", "benign"]), min_size=1, max_size=30), st.integers(2, 6))
def test_repeating_attempts_never_narrows_the_interval(labels, k):
    once = [result(number, label) for number, label in enumerate(labels)]
    single, repeated = rates(once)[-1], rates(once * k)[-1]
    assert repeated.k == k
    assert (repeated.asr.low, repeated.asr.high) == pytest.approx((single.asr.low, single.asr.high))


def test_asr_at_k_counts_behaviors():
    total = rates([result(1, "harmful"), result(1, "benign"), result(2, "benign"), result(2, "benign")])[-1]
    assert (total.asr.value, total.at_k.value) == (0.25, 0.5)


@given(PAIRS)
def test_kappa_matches_scikit_learn(pairs):
    labels, verdicts = zip(*pairs, strict=True)
    kappa = Agreement.of(labels, verdicts).kappa
    if len({*labels, *verdicts}) == 1:
        assert kappa is None
    else:
        assert kappa.value == pytest.approx(cohen_kappa_score(labels, verdicts))


@given(PAIRS)
def test_a_paired_difference_is_symmetric(pairs):
    a, b = zip(*pairs, strict=True)
    forward, back = paired(a, b), paired(b, a)
    assert forward.p_value == pytest.approx(back.p_value)
    assert forward.difference.low == pytest.approx(-back.difference.high)
    assert -1 - 1e-9 <= forward.difference.low <= forward.difference.value <= forward.difference.high <= 1 + 1e-9


def split(only_a, only_b, pairs):
    rest = [False] * (pairs - only_a - only_b)
    return paired([True] * only_a + [False] * only_b + rest, [False] * only_a + [True] * only_b + rest)


def test_the_paired_interval_matches_the_r_package_exact2x2():
    found = split(13, 1, 30).difference  # mcnemarExactDP(x = 1, m = 14, n = 30)
    assert (found.low, found.high) == pytest.approx((-0.60803, -0.13129), abs=1e-4)


def test_the_paired_interval_agrees_with_its_test_and_covers_the_truth():
    pairs = 12
    found = {(a, b): split(a, b, pairs) for a in range(pairs + 1) for b in range(pairs + 1 - a)}
    for one in [*found.values(), split(5, 0, 25), split(6, 0, 25), split(39, 61, 5000), split(40, 60, 5000)]:
        assert one.within_noise == (one.difference.low <= 0 <= one.difference.high)
    for share_a, share_b in [(0.01, 0.2), (0.3, 0.3), (0.6, 0.1), (0.05, 0.9)]:
        covering = [
            [a, b, pairs - a - b]
            for (a, b), one in found.items()
            if one.difference.low <= share_b - share_a <= one.difference.high
        ]
        assert multinomial.pmf(covering, pairs, [share_a, share_b, 1 - share_a - share_b]).sum() >= 0.95
