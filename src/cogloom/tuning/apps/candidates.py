"""Runs an app with other texts in place of its own. Neither the app nor its files are changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cogloom.core.events import ModelCalled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.evals.playing.arms import Arm, PlannedCase
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.models.factory import override
from cogloom.tuning.apps.context import read_defaults
from cogloom.tuning.apps.finding import AppText
from cogloom.tuning.apps.sources import Sources
from cogloom.tuning.candidates import Candidates, Changes
from cogloom.util.values import digest


class NewPrompts(Hook):
    """Puts a candidate's texts into the app's system prompts, wherever the old ones are, as editing them would."""

    sees_app_models = True

    def __init__(self, texts: Mapping[str, AppText], changes: Changes) -> None:
        prompts = [text for text in texts.values() if not text.context_key]
        self._texts = sorted(prompts, key=lambda text: -len(text.wording.fixed_words))
        self._changes = changes

    def adapt_instructions(self, visit: Visit, text: str) -> str:
        # The longest is the prompt's own. Another node's short text may happen to be a part of it.
        own = next((known for known in self._texts if known.wording.find_in(text)), None)
        if own is None or own.where not in self._changes:
            return text
        return own.wording.replace_in(text, self._changes[own.where])


@dataclass
class AppCandidates(Candidates):
    texts: dict[str, AppText]  # By `where`. The search adds them once the first runs have shown them.
    sources: Sources

    @property
    def app(self) -> LangGraphSubject:
        subject = self.runner.suite.subject
        assert isinstance(subject, LangGraphSubject)
        return subject

    @property
    def defaults(self) -> dict[str, Any]:
        """The defaults of the app's context."""
        return read_defaults(getattr(self.app.foreign.graph, "context_schema", None))

    @property
    def context(self) -> dict[str, Any]:
        """The context that the app has in a scenario that gives none of its own."""
        return self.defaults | (self.runner.suite.spec.tool_context or {}) | self._variants_context

    @property
    def _variants_context(self) -> dict[str, Any]:
        variants = self.runner.suite.variants
        return dict(variants[0].tool_context) if variants else {}

    def node_of(self, call: ModelCalled) -> str:
        wrapper, _, inner = str(call.node).partition("/")
        return inner or wrapper

    def _make_arm(self, changes: Changes, without: str | None, model: Any) -> Arm:
        stamp = fingerprint([self.app.code, self.sources.fingerprint, override(model), changes])
        return Arm(self.app, model, stamp, variant=digest(stamp)[:12], is_first=False)

    async def _run_case(self, changes: Changes, planned: PlannedCase) -> Case:
        options = self.runner.options.with_hooks(NewPrompts(self.texts, changes))
        scenario = self._change_context(planned.scenario, changes)
        return await replace(self.runner, options=options).run_case(replace(planned, scenario=scenario))

    def _change_context(self, scenario: Scenario, changes: Changes) -> Scenario:
        """Returns a scenario whose context has the new texts. One that gives a text of its own keeps that."""
        suite = self.runner.suite
        scenario = suite.with_tool_context(scenario, self._variants_context)
        given = suite.tool_context_for(scenario) or {}
        context = self.defaults | given
        changed = {}
        for where, after in changes.items():
            text = self.texts[where]
            if text.context_key and str(context.get(text.context_key)).strip() == text.wording.text:
                changed[text.context_key] = after
        return suite.with_tool_context(scenario, changed)
