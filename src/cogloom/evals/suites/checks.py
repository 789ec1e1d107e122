"""Looks for mistakes in a suite, before any model is called."""

from collections.abc import Sequence

from cogloom.engine import inputs
from cogloom.evals.playing import program_subject
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.scoring.evaluators import BUILT_IN, Evaluator
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.schema import SuiteSpec
from cogloom.spec.app_graph import as_state
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.util.errors import GraphError, InputError, Problem, suggest

_MOST_MISTAKES = 10


def check_read_only(spec: SuiteSpec, graph: Program, source: Source) -> None:
    """Reports each tool under the suite's `read_only` that the graph declares itself."""
    for tool in spec.read_only:
        if any(tool in part.spec.tools for part in graph.walk()):
            message = f'"{tool}" is declared in the graph\'s `tools`. Give it `read_only: true` there.'
            source.report(("read_only",), "bad-value", message)


def check_score_names(spec: SuiteSpec, names: list[str], source: Source) -> None:
    """Reports a suite with no score, two scores of one name, and a gate that names no score or sets no limit."""
    if not names and not source.problems:
        source.report(("evaluators",), "missing-key", "there are no evaluators. Add one, such as `contains`.")
    repeated = {name for name in names if names.count(name) > 1}
    for name in repeated:
        message = f'two evaluators or probes are called "{name}". Give one a `name`.'
        source.report(("evaluators",), "duplicate-key", message)
    for name, gate in spec.gate.items():
        if name not in names and not source.is_faulty("evaluators"):
            source.report(("gate", name), "unknown-key", f'no evaluator "{name}". {suggest(name, names)}')
        elif not gate.model_fields_set:
            source.report(("gate", name), "missing-key", "a gate needs `min`, `max` or `max_drop`.")


def require_ground_truth(scenarios: list[Scenario], evaluators: Sequence[Evaluator]) -> None:
    """Raises InputError if every evaluator needs a ground truth, and no scenario has one."""
    if any(scenario.ground_truth is not None for scenario in scenarios):
        return
    if all(evaluator.needs_truth(scenarios) for evaluator in evaluators):
        raise InputError(
            "Nothing could be scored, since no scenario has a ground truth. Name that column `ground_truth`."
        )


def require_playable(
    scenarios: Sequence[Scenario],
    subjects: Sequence[Program | LangGraphSubject],
    evaluators: Sequence[Evaluator],
    source: Source,
) -> None:
    """Raises GraphError if any scenario does not fit the evaluators or a graph.

    Each different mistake is one problem, placed at the first scenario that makes it.
    """
    mistakes: dict[str, Problem] = {}
    for index, scenario in enumerate(scenarios):
        try:
            for subject in subjects:
                _require_fit(scenario, subject, evaluators)
        except InputError as error:
            message = f'The scenario "{scenario.id}" is wrong: {error}'
            file = str(source.file) if source.file else None
            line = source.lines.get(("scenarios", index))
            mistakes.setdefault(str(error), Problem(error.code, message, file, line))
        if len(mistakes) == _MOST_MISTAKES:
            break
    if mistakes:
        raise GraphError(list(mistakes.values()))


def _require_fit(scenario: Scenario, subject: Program | LangGraphSubject, evaluators: Sequence[Evaluator]) -> None:
    _require_known_evaluators(scenario, evaluators)
    for evaluator in evaluators:
        _require_known_exclusions(evaluator, scenario, subject)
    _require_valid_messages(scenario, subject)


def _require_known_evaluators(scenario: Scenario, evaluators: Sequence[Evaluator]) -> None:
    names = {evaluator.name for evaluator in evaluators}
    for name in scenario.expect:
        if name not in names:
            raise InputError(f'it expects "{name}", which is no evaluator. {suggest(name, [*names, *BUILT_IN])}')


def _require_known_exclusions(evaluator: Evaluator, scenario: Scenario, subject: Program | LangGraphSubject) -> None:
    """Raises InputError for a name under `excludes` that the graph lacks, since a misspelt one would always pass."""
    arguments = evaluator.arguments_for(scenario)
    known = _list_excludable(evaluator, subject)
    if known is None:
        return
    for name in arguments.get("excludes") or ():
        if isinstance(name, str) and name not in known:
            raise InputError(
                f'"{evaluator.name}" excludes "{name}", which the graph does not have. {suggest(name, known)}'
            )


def _list_excludable(evaluator: Evaluator, subject: Program | LangGraphSubject) -> list[str] | None:
    """Returns the nodes or the tools that an evaluator could exclude, or None if they are not all known yet."""
    if evaluator.built_in == "path":
        if isinstance(subject, LangGraphSubject):
            if subject.foreign.is_function:  # Its tasks are not known until they are called.
                return None
            return [node for node, _, _ in subject.edges]
        return list(subject.nodes)
    if evaluator.built_in == "tool_calls" and isinstance(subject, Program) and not subject.subgraphs:
        if any(tool.mcp for tool in subject.spec.tools.values()):
            return None
        return list(subject.tools)
    return None


def _require_valid_messages(scenario: Scenario, subject: Program | LangGraphSubject) -> None:
    messages = [turn.input for turn in scenario.script if turn.input]
    for position, message in enumerate(messages):
        if isinstance(subject, LangGraphSubject):
            as_state(subject.foreign, message)
            continue
        values = inputs.accepted(subject, inputs.with_attachments(program_subject.as_state(message, subject), ()))
        if values and position == 0:
            inputs.require_inputs(subject, values)
