"""What the gate can judge: one of our engines, a user's port, or the reference itself."""

import shlex
from dataclasses import dataclass
from typing import ClassVar

from mlp_parity.harness.errors import CannotRunError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.harness.ports import Port, load_port


@dataclass(frozen=True)
class EngineSubject:
    name: str
    shows_everything: ClassVar = True

    def run(self, case: Case, horizon: int) -> Trace:
        engine = family_of(case).engines[0] if self.name == "auto" else self.name
        if engine not in family_of(case).engines:
            raise CannotRunError(f"{case.estimator} has no engine {self.name!r}")
        return family_of(case).runner.run(case, engine, horizon)

    def after_failure(self, case: Case, where: str) -> str:
        return (
            f"mlp-parity golden verify {case.id}{where}  "
            "# passes if we changed, fails if the reference did"
        )


@dataclass(frozen=True)
class PortSubject:
    """A port given by name is imported where it runs, which may be another process."""

    port: Port | str
    shows_everything: ClassVar = False

    @property
    def name(self) -> str:
        return self.port if isinstance(self.port, str) else self.port.name

    def run(self, case: Case, horizon: int) -> Trace:
        from mlp_parity.harness.families.mlp.port import run_port

        return run_port(case, load_port(self.port) if isinstance(self.port, str) else self.port)

    def after_failure(self, case: Case, where: str) -> str:
        return f"mlp-parity diagnose {shlex.quote(self.name)}"


@dataclass(frozen=True)
class ReferenceSubject:
    name: ClassVar = "reference"
    shows_everything: ClassVar = True

    def run(self, case: Case, horizon: int) -> Trace:
        return family_of(case).recorder.replay(case, horizon)

    def after_failure(self, case: Case, where: str) -> str:
        return f"mlp-parity golden regen {case.id}{where} && mlp-parity golden diff{where}"


Subject = EngineSubject | PortSubject | ReferenceSubject
