"""What `confirm` says of one finding on one device and dtype: plain data, free of torch."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Verdict = Literal["confirmed", "not-reproduced", "not-reached", "not-run"]
MOST_DAMNING_FIRST: tuple[Verdict, ...] = ("confirmed", "not-reproduced", "not-reached", "not-run")


@dataclass(frozen=True)
class Confirmation:
    verdict: Verdict
    device: str
    dtype: str
    direction: Literal["forward", "backward"] | None = None
    trigger: str | None = None
    """The input that breaks it, in words."""
    reason: str | None = None
    """Why it is not confirmed: what was tried, or what stood in the way."""
    inputs: Literal["factory", "captured", "made-up"] | None = None
    call: str | None = None
    """The call that the trigger was applied to, with its tensors' shapes."""
    seed: int | None = None
    operation: str | None = None
    """The ATen operation in which the value is born."""
    value: Literal["NaN", "Inf"] | None = None
    reaches: str | None = None
    """The result or the gradient that ends up non-finite."""
    assumes: str | None = None
    """What must hold in the real program, and was made up."""
    cured: bool | None = None
    """Whether the finding's fix ends it on the same trigger; None without a fix that could be run."""
    fix_note: str | None = None
    traced: bool | None = None
    """Whether the replayed fx graph gives the non-finite value in the same expression."""
    script: str | None = None
    unsaved: str | None = None
    """Why `--save` could not write the script."""
    graph: str | None = None
    also: tuple[str, ...] = ()
    """Other places where the search saw a non-finite value born, and which no finding covers."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"also": list(self.also)}

    def lines(self) -> list[str]:
        where = f"{self.dtype} on {self.device}"
        if self.verdict == "confirmed":
            lines = [
                f"confirmed in {where}: with {self.trigger}, {self.operation} gives {self.value} "
                f"in the {self.direction} pass, which reaches {self.reaches}"
            ]
        else:
            lines = [f"{self.verdict} in {where}: {self.reason}"]
        if self.inputs and self.call:
            seed = "" if self.seed is None else f", seed {self.seed}"
            lines.append(f"  {self.inputs} inputs: {self.call}{seed}")
        if self.assumes:
            lines.append(f"  it assumes that {self.assumes}")
        if self.fix_note:
            lines.append(f"  {self.fix_note}")
        if self.traced is False:
            lines.append("  torch.fx could not replay it; the verdict rests on the eager run")
        lines += [f"  also non-finite: {place}" for place in self.also]
        if self.script:
            lines.append(f"  reproduce it with: {self.script}")
        if self.unsaved:
            lines.append(f"  the trigger could not be saved: {self.unsaved}")
        if self.graph:
            lines += [f"    {line}" for line in self.graph.splitlines()]
        return lines
