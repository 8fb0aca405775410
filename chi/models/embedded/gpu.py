"""Telling the user of a GPU that the engine can't use: xllamacpp for Linux has only CPU code."""

from __future__ import annotations

from pathlib import Path

# The device that each maker's compute driver provides, and llama.cpp's backends for it.
_DRIVERS = {
    "nvidiactl": ("an NVIDIA", "CUDA or Vulkan"),
    "kfd": ("an AMD", "ROCm or Vulkan"),
    "dxg": ("a Windows", "CUDA or Vulkan"),
}


def advice(devices: Path = Path("/dev")) -> str | None:
    """Return advice on using the machine's GPU, or None if it has none."""
    for device, (maker, backends) in _DRIVERS.items():
        if (devices / device).exists():
            return (
                f"the embedded engine runs on the CPU, though this machine has {maker} GPU; "
                f"put a llama-server built with {backends} on PATH, and chi will run that instead"
            )
    return None
