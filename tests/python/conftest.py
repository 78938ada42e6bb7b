import os
import signal
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# On several threads TensorFlow's sparse updates race over a repeated index, so they are no reference.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
# A shell starts a background job with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FUSEL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def fresh_torch():
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
        torch.manual_seed(0)
        if device := os.environ.get("FUSEL_TEST_DEVICE"):
            torch.set_default_device(device)
            torch.backends.cudnn.deterministic = True
            torch.backends.cudnn.allow_tf32 = False
        torch._dynamo.config.fail_on_recompile_limit_hit = True  # or Dynamo would run eagerly in silence
