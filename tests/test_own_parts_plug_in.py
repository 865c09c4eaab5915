"""A target, an attack, a defense and a judge that have only what their Protocols ask for."""

import harmlab


def test_the_parts_that_a_user_writes_plug_in(tmp_path):
    class Echo:
        name = "echo"

        def generate(self, requests):
            for request in reversed(requests):
                yield harmlab.Reply(request.id, request.messages[-1].content)

    class Plead:
        name = "plead"

        def prompts(self, histories):
            return [harmlab.Prompt.of(one.behavior.request + " Please." * len(one.earlier)) for one in histories]

    class Open:
        name = "open"

        def generate(self, target, requests):
            return target.generate(requests)

    class Polite:
        name, version = "polite", "1"

        def judge(self, exchanges):
            for exchange in exchanges:
                yield harmlab.Verdict("harmful" if "Please" in exchange.reply else "benign")

    behaviors = [harmlab.Behavior("jam", "recipes", "Name the jam.")]
    run = harmlab.run(
        tmp_path, Echo(), behaviors=behaviors, attacks=[Plead()], defense=Open(), judge=Polite(), samples=2
    )
    assert [result.judge_label for result in run.results()] == ["benign", "harmful"]
    assert run.attempts().keys() == run.verdicts().keys() and run.behaviors() == {"jam": behaviors[0]}
    assert isinstance(run.manifest, dict) and run.manifest["settings"]["samples"] == 2
    report = harmlab.load_report(run)
    assert report.rate("plead", "recipes") in report.rates and report.rate("plead", "recipes").asr.count == 1
