"""Libraries that were written for ONNX Runtime give the same results with fusel in its place."""

import os
import subprocess
import sys

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from test_generate import export
from test_models import BUILD, exported

INSTALL = "import fusel.onnxruntime; fusel.onnxruntime.install()"


def on_both(program, argument, folder, first="", path=()):
    """The program sets `result`, and `session` to the one that the library has made."""
    for name, prelude in (("fusel", INSTALL), ("onnxruntime", "")):
        ending = f"""
assert type(session).__module__.startswith("{name}")
numpy.save("{name}.npy", result)"""
        source = "\n".join(["import numpy, sys", first, prelude, program, ending])
        search = os.pathsep.join([*map(str, path), os.environ.get("PYTHONPATH", "")])
        command = [sys.executable, "-c", source, argument]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": search}, check=True)
        yield np.load(folder / f"{name}.npy")


PIPER = """
from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load(sys.argv[1])
no_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
sentences = voice.synthesize("One line has changed. Can you hear it?", no_noise)
session, result = voice.session, numpy.concatenate([each.audio_float_array for each in sentences])
"""


def test_piper_speaks(tmp_path):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path, _ = (hf_hub_download("rhasspy/piper-voices", name) for name in (voice, f"{voice}.json"))
    ours, theirs = on_both(PIPER, path, tmp_path)
    assert len(theirs) > 22050 and theirs.std() > 0.02
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-3, strict=True)


FASTEMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

name = "Xenova/all-MiniLM-L6-v2"
source = ModelSource(hf=name)
TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=source, dim=384)
model = TextEmbedding(name, specific_model_path=sys.argv[1], threads=2)
texts = ["A cat sat on the mat.", "A kitten lay on the rug, asleep.", "Interest rates rose again."]
session, result = model.model.model, list(model.embed(texts, batch_size=2))
"""


def test_fastembed_embeds(tmp_path):
    folder = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"])
    ours, theirs = on_both(FASTEMBED, folder, tmp_path)
    assert ours[0] @ ours[1] > ours[0] @ ours[2] + 0.3
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, strict=True)


OPTIMUM = """
import old_optimum
from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer, pipeline

model = ORTModelForCausalLM.from_pretrained(sys.argv[1])
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
session, result = model.session, []
for model.use_io_binding in (False, True):
    generate = pipeline("text-generation", model, tokenizer=tokenizer)
    result += [generate("The history of the city", max_new_tokens=12, do_sample=False)[0]["generated_text"]]
"""


def test_optimums_pipeline_generates(tmp_path):
    folder = exported("distilgpt2-merged", export).parent
    path = [BUILD / "optimum", os.path.dirname(__file__)]
    ours, theirs = on_both(OPTIMUM, folder, tmp_path, first="import onnxruntime", path=path)
    assert theirs[0].startswith("The history of the city of New York")
    assert list(ours) == list(theirs)
