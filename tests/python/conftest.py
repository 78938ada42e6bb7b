import os
import signal
import sys

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# On several threads TensorFlow's sparse updates race over a repeated index, so they are no reference.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # its default depends on the processor
# A shell starts a background job with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FUSEL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture(autouse=True)
def seeded_keras():
    for name in ("keras", "tf_keras"):
        if keras := sys.modules.get(name):
            keras.utils.set_random_seed(0)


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
