"""The backend behind `torch.compile(backend="fusel")`, found through its entry point."""

from fusel.torch._backend import backend

__all__ = ["backend"]
