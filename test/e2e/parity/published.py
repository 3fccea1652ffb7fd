"""Writes weights as people publish them, and runs what `voltaic extract` makes of them."""

import json
from pathlib import Path

import gguf
import numpy as np
import torch
from harness import run_script, voltaic
from safetensors.torch import load_file

Tensors = dict[str, torch.Tensor]
F32 = gguf.GGMLQuantizationType.F32


def extracted_output(folder: Path, weights: Path | str, x: torch.Tensor) -> tuple[np.ndarray, dict]:
    """What the extracted model gives for `x`, and the report of `extract`."""
    report = json.loads(voltaic(folder, "extract", str(weights), "-o", "net.vt", "--json"))
    np.save(folder / "x.npy", x.numpy())
    (folder / "use.vt").write_text('import "net.vt"\ninfer net on "x.npy" as "y.npy"\n')
    size = {"GPT-2": "context_length", "Llama": "context_length", "ResNet": "image_size"}
    name = size.get(report["architecture"].split()[0])
    voltaic(folder, "run", "use.vt", *(["--set", f"{name}={x.shape[-1]}"] if name else []))
    return np.load(folder / "y.npy"), report


def tuned_weights(folder: Path, weights: str, ids: torch.Tensor) -> Tensors:
    """The weights after one step of SGD at the rate 1, on predicting each next id."""
    voltaic(folder, "extract", weights, "-o", "net.vt")
    np.save(folder / "x.npy", ids[:, :-1].numpy())
    np.save(folder / "next.npy", ids[:, 1:].numpy())
    run_script(
        folder,
        f'import "net.vt"\ndataset rows\n    inputs "x.npy"\n    targets "next.npy"\n'
        f"    batch {len(ids)}\ntrain net on rows\n    steps 1\n    optimizer sgd\n    lr 1\n",
    )
    return load_file(folder / "run/weights.safetensors")


def write_gguf(writer: gguf.GGUFWriter, tensors: Tensors, kind=F32) -> Tensors:
    """Matrices get the type `kind`. Returns the values as the gguf library reads them."""
    values = {}
    for name, tensor in tensors.items():
        own = kind if tensor.ndim == 2 else F32
        stored = gguf.quantize(tensor.contiguous().numpy(), own)
        writer.add_tensor(name, stored, raw_dtype=own)
        values[name] = torch.tensor(gguf.dequantize(stored, own))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return values


def with_gguf_names(tensors: Tensors, architecture: gguf.MODEL_ARCH) -> Tensors:
    names = gguf.get_tensor_name_map(architecture, len(tensors))
    return {names.get_name(name, (".weight", ".bias")): x for name, x in tensors.items()}


def write_llama_gguf(path: Path, tensors: Tensors, config: dict, extra: Tensors) -> None:
    """As llama.cpp converts: the two halves of each head's queries and keys are interleaved.

    `config["gguf"]` may hold further keys.
    """
    size = len(tensors["model.layers.0.self_attn.q_proj.weight"]) // config["num_attention_heads"]
    interleaved = {
        name: x.unflatten(0, (-1, 2, size // 2)).transpose(1, 2).flatten(0, 2)
        for name, x in tensors.items()
        if "q_proj" in name or "k_proj" in name
    }
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(size)
    for key, value in config.get("gguf", {}).items():
        (writer.add_string if isinstance(value, str) else writer.add_float32)(f"llama.{key}", value)
    writer.add_token_list(["a", "b"])
    write_gguf(writer, with_gguf_names(tensors | interleaved, gguf.MODEL_ARCH.LLAMA) | extra)


def write_gpt2_gguf(path: Path, tensors: Tensors, config: dict) -> None:
    """As llama.cpp converts: the matrices of the blocks become [out, in]."""
    turned = {name: x.T for name, x in tensors.items() if ".h." in name and x.ndim == 2}
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    write_gguf(writer, with_gguf_names(tensors | turned, gguf.MODEL_ARCH.GPT2))
