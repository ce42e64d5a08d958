"""The batch that Lightning hands to `training_step`: a loader's data, unless code adds to it."""

from torchlint import ops
from torchlint.ir import terms as ir
from torchlint.ir.modules import Definition
from torchlint.program import library
from torchlint.solve.graph import objects
from torchlint.solve.graph.graphs import Workspace
from torchlint.solve.graph.identities import call_site, identity, parameter_of
from torchlint.solve.graph.nodes import Site

_DEEPEST = 3
_READING = frozenset({"get", "pop", "items", "keys", "values"})


def is_from_a_loader(workspace: Workspace, hook: Definition, parameter: ir.Parameter) -> bool:
    if hook.name != "training_step" or hook.parameters[1:2] != (parameter,) or not hook.owner:
        return False
    project = workspace.project
    callers = (workspace.definition(call.caller) for call in project.callers(identity(hook)))
    return (
        objects.class_of(workspace, hook.owner).derives_from(*library.LIGHTNING)
        and not any(map(project.defines, library.BATCH_HOOKS))
        and all(one and objects.runs_untracked(workspace, one) for one in callers)
        and _is_only_read(workspace, hook, parameter.name, _DEEPEST)
    )


def _is_only_read(workspace: Workspace, function: Definition, name: str, depth: int) -> bool:
    """A model that is given a dictionary may put its outputs in it."""

    def reads(user: ir.Term, batch: ir.Term) -> bool:
        if isinstance(user, ir.Bind | ir.Read | ir.Join) or (isinstance(user, ir.Loop) and not user.carried):
            return all(reads(one, user) for one in user.users)
        if isinstance(user, ir.Attribute):
            is_called = any(isinstance(one, ir.Call) and one.callee is user for one in user.users)
            return not is_called or user.attribute in _READING or bool(ops.lookup("torch", user.attribute))
        if not isinstance(user, ir.Call):
            return isinstance(user, ir.Index | ir.Unpack | ir.Element | ir.Operator)
        place = call_site(Site(workspace.alone(function), user))
        if not (targets := workspace.project.callees(place) if place else ()):
            return (ir.path_of(user.callee) or "").partition(".")[0] in ("len", "isinstance", "torch")
        for target in targets:
            callee = workspace.definition(target.function)
            taken = callee and target.is_direct and parameter_of(callee, user, batch, bool(target.receiver))
            if not (callee and taken and depth and _is_only_read(workspace, callee, taken, depth - 1)):
                return False
        return True

    first = function.body.bindings[name][0]
    return reads(first, first)
