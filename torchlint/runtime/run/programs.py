"""Running a script or a module in this process as `python` would. Nothing here imports torch."""

import builtins
import io
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, TracebackType

_OWN = f"{Path(__file__).parents[1]}{os.sep}"


def run_as_main(command: Sequence[str]) -> None:
    """`command` is `SCRIPT ARGS` or `-m MODULE ARGS`."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.orig_argv = [sys.executable, *command]
    sys.excepthook = _without_our_frames
    # The interpreter's own `-m` calls this. `run_module` would take `__main__` away again before `atexit`.
    run_module = vars(runpy)["_run_module_as_main"]
    if command[0] == "-m":
        sys.argv = ["-m", *command[2:]]
        _lead_path_with(Path.cwd())
        run_module(command[1])
        return
    sys.argv = list(command)
    script = Path(command[0]).absolute()
    if pkgutil.get_importer(str(script)):
        sys.path.insert(0, str(script))
        run_module("__main__", alter_argv=False)
        return
    _lead_path_with(script.resolve().parent)
    vars(main).update(
        __file__=str(script), __cached__=None, __loader__=SourceFileLoader("__main__", str(script))
    )
    with io.open_code(str(script)) as file:
        code = compile(file.read(), str(script), "exec", dont_inherit=True)
    exec(code, vars(main))


def _lead_path_with(folder: Path) -> None:
    if not sys.flags.safe_path:  # type: ignore[attr-defined]
        sys.path.insert(0, str(folder))


def _without_our_frames(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    while trace and trace.tb_frame.f_code.co_filename.startswith(_OWN):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def when_imported(name: str, action: Callable[[], object]) -> Callable[[], None]:
    """Returns what calls it off."""
    finder = _AfterImport(name, action)
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, finder)
    return finder.withdraw


class _AfterImport:
    """A finder that calls `action` once the program has imported `name`.

    Importing torch beforehand would ignore what the program first sets up, such as `OMP_NUM_THREADS`.
    """

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name = name
        self._action = action
        self._searching = False

    def withdraw(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                self.withdraw()
                execute(module)
                self._action()

            vars(spec.loader)["exec_module"] = execute_then_act
        return spec
