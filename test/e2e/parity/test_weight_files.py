"""The readers of weights, against files that the formats' own libraries have written."""

import json
import shlex
import subprocess
import sys

import gguf
import pytest
import torch
from harness import voltaic
from published import write_gguf
from safetensors.torch import load_file, save_file

SCRIPT = """
model net
    table = param(zeros([300, 64]))
    inner = linear(32, 3)
    fn forward(x)
        return inner(x)

load net as "{}"
save net as "read.safetensors"
"""


def tensors():
    torch.manual_seed(0)
    # The table has more numbers than are read at once, and small ones that are subnormal in f16.
    table = torch.randn(300, 64) * torch.logspace(-7, 3, 300)[:, None]
    return {"table": table, "inner.weight": torch.randn(3, 32), "inner.bias": torch.randn(3)}


def assert_reads(folder, name, expected):
    (folder / "script.vt").write_text(SCRIPT.format(name))
    voltaic(folder, "run", "script.vt")
    read = load_file(folder / "read.safetensors")
    torch.testing.assert_close(read, {n: x.float() for n, x in expected.items()}, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_safetensors(tmp_path, dtype):
    stored = {name: x.to(dtype) for name, x in tensors().items()}
    save_file(stored, tmp_path / "w.safetensors")
    assert_reads(tmp_path, "w.safetensors", stored)


def test_shards_of_safetensors(tmp_path):
    stored = {name: x.bfloat16() for name, x in tensors().items()}
    (tmp_path / "m").mkdir()
    for name, x in stored.items():
        save_file({name: x}, tmp_path / "m" / f"{name}.safetensors")
    index = {"metadata": {}, "weight_map": {name: f"{name}.safetensors" for name in stored}}
    (tmp_path / "m/model.safetensors.index.json").write_text(json.dumps(index))
    assert_reads(tmp_path, "m", stored)


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0"])
def test_gguf(tmp_path, kind):
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any")
    writer.add_custom_alignment(256)
    writer.add_array("nested", [["a", "é"], ["b"]])
    for scalar in gguf.GGUFValueType:
        if scalar.name not in ("ARRAY", "STRING"):
            writer.add_key_value(scalar.name, 1, scalar)
    stored = write_gguf(writer, tensors(), gguf.GGMLQuantizationType[kind])
    assert_reads(tmp_path, "w.gguf", stored)


def test_shards_of_gguf(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any", split_max_tensors=2)
    assert_reads(tmp_path, "w-00001-of-00002.gguf", write_gguf(writer, tensors()))


def test_other_quantisations_are_listed_but_not_read(tmp_path):
    kinds = [k for k in gguf.GGMLQuantizationType if k <= 35 and k.name not in ("Q8_1", "Q8_K")]
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any")
    writer.add_custom_alignment(1)
    for kind in kinds:
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        rows = torch.zeros(2, 256 // elements * size, dtype=torch.uint8)
        writer.add_tensor(kind.name, rows.numpy(), raw_dtype=kind)
    write_gguf(writer, {})
    report = json.loads(voltaic(tmp_path, "extract", "w.gguf", "--json"))
    names = sorted(kind.name for kind in kinds)
    assert report["tensors"] == [{"name": n, "type": n, "shape": [2, 256]} for n in names]
    assert report["script"] is None


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickle_is_refused_with_a_conversion_that_works(tmp_path, monkeypatch, is_zip):
    monkeypatch.chdir(tmp_path)
    torch.save(tensors(), "IN.pt", _use_new_zipfile_serialization=is_zip)
    refusal = subprocess.run(["voltaic", "extract", "IN.pt"], capture_output=True, text=True)
    assert refusal.returncode == 1
    python, flag, code, *files = shlex.split(refusal.stderr.splitlines()[-1])
    assert [python, flag] == ["python", "-c"]
    # A second Python would spend seconds on importing PyTorch.
    monkeypatch.setattr(sys, "argv", [flag, *files])
    exec(code, {})
    assert_reads(tmp_path, "OUT.safetensors", tensors())
