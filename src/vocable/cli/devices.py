"""What `--device` and `--devices` ask for."""

from vocable.errors import InputError


def device_names(device: str | None, devices: str | None) -> list[str | None]:
    if devices is None:
        return [device]
    if device is not None:
        raise InputError("Give either --device or --devices, not both.")
    names = devices.lower().replace(",", " ").split()
    if names == ["all"]:
        import torch

        names = [str(index) for index in range(torch.cuda.device_count())]
    if not names:
        raise InputError(f"--devices {devices!r} finds no device on this machine.")
    return [f"cuda:{name}" if name.isdecimal() else name for name in names]
