"""The one place that imports a user's code, and the guard around every call of it."""

import builtins
import io
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from inspect import signature
from types import ModuleType
from typing import Any

from wardflow.core.errors import ConfigError, VerificationFailed, WardflowError
from wardflow.core.files import digest
from wardflow.core.own_code.sources import COPIES, OwnCode, installed_version, package_sha256
from wardflow.core.progress import progress

# Redirecting the console is for the whole process, and nothing says that a user's code is safe in threads.
_ONE_AT_A_TIME = threading.RLock()


class Loaded:
    """A user's class or function, imported from its kept copy.

    Sent to a worker, it imports the code there. So what holds it must hold it before any object of its classes.
    """

    def __init__(self, code: OwnCode) -> None:
        _require_same_packages(code)
        self.code, self.title = code, f"{code.setting}: {code.import_path}"
        self._copy = _Copy(code)
        module, _, name = code.import_path.rpartition(".")
        with self.running("as it was imported", saw_data=False):
            self.target = getattr(import_module(self._copy.name_of(module)), name)
        if not callable(self.target):
            raise ConfigError(f"{self.title} is no class or function.")

    def __reduce__(self) -> tuple[type["Loaded"], tuple[OwnCode]]:
        return Loaded, (self.code,)

    def make(self, **offered: object) -> Any:
        """Call it with its settings, and with those of the `offered` arguments that it names."""
        with self.running("as it was made", saw_data=False):
            named = {key: value for key, value in offered.items() if key in signature(self.target).parameters}
            return self.target(**{**named, **self.code.settings})

    @contextmanager
    def running(self, when: str, *, saw_data: bool = True) -> Iterator[None]:
        """Keep what the code prints and raises off the console, since either may hold a patient's values."""
        printed = io.StringIO()
        try:
            with _ONE_AT_A_TIME, redirect_stdout(printed), redirect_stderr(printed):
                yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename.startswith(f"{COPIES}/")]
            if isinstance(error, MemoryError) or (isinstance(error, WardflowError) and not own):
                raise
            if printed.getvalue():
                error.add_note(f"It had printed:\n{printed.getvalue()[-10_000:]}")
            where = f" in {own[-1].filename.partition('/')[2]}, line {own[-1].lineno}," if own else ""
            said = f"{self.title} raised {type(error).__name__}{where} {when}"
            raise ConfigError(said + self._detail(error, saw_data)) from error

    def _detail(self, error: BaseException, saw_data: bool) -> str:
        # scikit-learn checks its parameters only in `fit`.
        if saw_data and type(error).__name__ != "InvalidParameterError":
            return ". Its message may hold patient data: `wardflow run` leaves it in the stage's log under logs/."
        text = str(error).replace(f"{self._copy.package}.", "").rstrip(".")
        missing = isinstance(error, ModuleNotFoundError)
        return f": {text}." + (" Put the module beside params.yaml, or install it." if missing else "")


class _Copy:
    """Imports kept modules under a package named by their hash, so that two versions' code can run side by side."""

    def __init__(self, code: OwnCode) -> None:
        self.package = f"own_{digest(code.hashes)[:16]}"
        self._files = {name: content for name, content in code.files.items() if name.endswith(".py")}
        self._tops = {name.removesuffix(".py").partition("/")[0] for name in self._files}
        with _ONE_AT_A_TIME:
            if self._files and self.package not in sys.modules:
                sys.meta_path.insert(0, self)
                import_module(self.package)

    def name_of(self, module: str) -> str:
        return f"{self.package}.{module}" if module.partition(".")[0] in self._tops else module

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != self.package:
            return None
        is_package = any(file.startswith("".join(f"{part}/" for part in parts)) for file in self._files)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=is_package) if is_package or self._file(name) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if file := self._file(module.__name__):
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(self._files[file], f"{COPIES}/{file}", "exec"), vars(module))

    def get_source(self, name: str) -> str | None:
        """For tracebacks."""
        return decode_source(self._files[file]) if (file := self._file(name)) else None

    def _file(self, name: str) -> str | None:
        base = "/".join(name.split(".")[1:])
        return next((file for file in (f"{base}/__init__.py", f"{base}.py") if file in self._files), None)

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """`__import__`, with the user's other modules taken from the same copy."""
        kept = name if level else self.name_of(name)
        module = builtins.__import__(kept, globals, locals, fromlist or (), level)
        return module if fromlist or kept == name else sys.modules[self.name_of(name.partition(".")[0])]


def _require_same_packages(code: OwnCode) -> None:
    """Say so if an installed package has another version. Refuse one that changed under the same number."""
    changed = {name: then for name, then in code.libraries.items() if installed_version(name) != then}
    for name, then in changed.items():
        progress(
            f"Warning: {code.import_path} was trained with {name} {then}, "
            f"and the installed version is {installed_version(name)}."
        )
    if (
        code.package_sha256
        and code.package not in changed
        and package_sha256(code.package) != code.package_sha256
    ):
        raise VerificationFailed(
            f"The installed package {code.package} is not the code that this model was trained with, though it has "
            "the same version number. Install that code again, or retrain."
        )
