"""The devices that torch can use here."""

import torch


def present() -> list[str]:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    count = torch.accelerator.device_count() if accelerator else 0
    return ["cpu", *(f"{accelerator.type}:{index}" for index in range(count) if accelerator)]


class AbsentDevice(Exception):
    """The message is for the user."""


def resolved(name: str) -> str:
    """As `present` spells it: `cuda` is `cuda:0`."""
    for device in present():
        if name in (device, device.removesuffix(":0"), f"{device}:0"):
            return device
    raise AbsentDevice(
        f"there is no device `{name}` here. torch {torch.__version__} has: {', '.join(present())}"
    )
