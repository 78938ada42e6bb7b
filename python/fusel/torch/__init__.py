"""The backend behind `torch.compile(backend="fusel")`, found through its entry point."""

from torch.torch_version import __version__

if __version__ < "2.11.0.dev0":
    raise ImportError(f"fusel's backend needs PyTorch 2.11 or later, not {__version__}")

from fusel.torch._backend import backend
from fusel.torch._profile import profile

__all__ = ["backend", "profile"]
