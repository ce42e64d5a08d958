"""How an operation stands in the whole program: whether it runs, and what becomes of its result."""

from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.explain.sources import maker_of
from torchlint.program import library, twins
from torchlint.solve.destinations import End, Form, ends_of
from torchlint.solve.facts import names, settings
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.evaluation import Graph
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.numbering import before
from torchlint.solve.identities import place_of

_STEPS_OF_A_PLAIN_FORMULA = 2


def in_program(evidence: Evidence, node: Node, graph: Graph, inference: Inference) -> Evidence | None:
    """None where only a gradient suffers, and nothing takes it."""
    site, project = Site(graph, node.site.term), graph.workspace.solver.project
    function, facts = place_of(site), inference(node)
    is_offered = project.is_exported(function) and project.has_unknown_caller(function)
    is_idle, is_running = project.is_idle(function), project.is_running(function) and not is_offered
    form = Form.TRACKED if facts.gradient else Form.DETACHED
    ends = ends_of(site, form, graph.workspace, graph.caller)
    if evidence.only_gradient and form is Form.TRACKED and not ends & End.MAY_TRAIN:
        return None
    if test := settings.closing_test(site, inference):
        evidence = evidence.then(test.node("unknown"), "no configuration in the project passes this test")
    is_untraced = is_running and _starts_out_of_view(evidence)
    is_trained = facts.is_learned or End.LOSS in ends
    is_uncalled = is_idle or not project.callers(function)
    is_open = project.is_exported(function) or ((is_idle or is_running) and is_uncalled)
    return (
        _beside_other_code(evidence, node, graph)
        .noting(Sign.SWITCHED_OFF, test or graph.is_switched_off())
        .noting(Sign.ONLY_REPORTED, ends is End.REPORTED)
        .noting(Sign.IDLE, is_idle)
        .noting(Sign.UNTRACED, is_untraced)
        .noting(Sign.UNTRACED_GRADIENT, is_running and evidence.only_gradient and not is_trained)
        .noting(Sign.PLAIN, _is_plain(evidence, is_open))
        .noting(Sign.IN_TRAINING_PROGRAM, is_running)
    )


def _starts_out_of_view(evidence: Evidence) -> bool:
    """What a trainer hands to its hook is known: it is the data."""
    if not evidence.steps or evidence.steps[0].reason not in ("input", "network"):
        return False
    maker = maker_of(evidence.steps[0].node)
    if evidence.steps[0].reason == "network":
        return maker.op == "call"
    definition = maker.site.unit.body.definition
    is_batch = maker.op == "input" and definition is not None and definition.name in library.TRAINING_HOOKS
    return not (is_batch or names.is_loaded(maker))


def _is_plain(evidence: Evidence, is_open: bool) -> bool:
    """Whether an unknown caller's argument or a network's output, or its sum, goes into the operation."""
    computed = [value for value in evidence.path if before(value) is value]
    is_argument = bool(computed) and (
        is_open if computed[0].op == "input" else evidence.steps[0].reason == "network"
    )
    is_summed = all(value.op == "sum" for value in computed[1:])
    return is_argument and is_summed and len(computed) <= _STEPS_OF_A_PLAIN_FORMULA


def _beside_other_code(evidence: Evidence, node: Node, graph: Graph) -> Evidence:
    project = graph.workspace.solver.project
    if Sign.UNCONSTRAINED in evidence.signs:
        forms = map(twins.constraint_on, names.of(evidence.steps[0].node))
        if any(project.guards_elsewhere(form) for form in forms):
            return evidence.noting(Sign.CONSTRAINED)
    extent = graph.body.extent(node.site.term)
    form = extent and twins.bare_form(graph.module.source.text[extent.start : extent.end])
    if form and (name := project.guards_elsewhere(form)):
        braced = name.replace("{", "(")  # A message is a template.
        return evidence.then(node, f"the same formula has a guard in {braced}").noting(Sign.GUARDED_ELSEWHERE)
    return evidence
