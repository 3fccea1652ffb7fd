"""The scripts that `voltaic extract` writes, against transformers and timm.

`tools/test --slow` runs this with `tools/peers --published`. It downloads three models.
"""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers as tf
from harness import assert_close
from published import extracted_output, tuned_weights, write_gpt2_gguf, write_llama_gguf
from safetensors.torch import save_file

PUBLISHED_TOLERANCE = 1e-3
# A share of the greatest logit. The peers compute in fp32 here.
RANDOM_TOLERANCE = 1e-4
IDS = torch.randint(50, (2, 24), generator=torch.Generator().manual_seed(0))
LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def error_of(folder, weights, model, x):
    """The greatest difference from the model's logits, and the greatest of those."""
    with torch.no_grad():
        output = model.eval()(x)
    expected = (output if torch.is_tensor(output) else output[0]).numpy()
    ours, _ = extracted_output(folder, weights, x)
    assert ours.shape == expected.shape
    return np.abs(ours - expected).max(), np.abs(expected).max()


def assert_alike(folder, weights, model, x):
    error, size = error_of(folder, weights, model, x)
    assert error <= RANDOM_TOLERANCE * size


def scrambled(model):
    """Fresh norms are all ones and zeros, and fresh attention is even, which would hide faults."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5) if name.endswith(("weight", "var")) else tensor.normal_(
                0, 0.2
            )
        elif tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
    return model


def download(name):
    files = ["model.safetensors", "config.json"]
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))


def test_distilgpt2(tmp_path):
    name = "distilbert/distilgpt2"
    text = "The same bits on any hardware, on any number of threads, and after a resume."
    ids = tf.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    error, _ = error_of(tmp_path, download(name), tf.GPT2LMHeadModel.from_pretrained(name), ids)
    print(f"{name}: off by {error:.2g}")
    assert error <= PUBLISHED_TOLERANCE


def test_smollm2(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ids = torch.randint(49152, (1, 16), generator=torch.Generator().manual_seed(0))
    model = tf.AutoModelForCausalLM.from_pretrained(download(name), dtype=torch.float32)
    error, _ = error_of(tmp_path, download(name), model, ids)
    print(f"{name}: off by {error:.2g}")
    assert error <= PUBLISHED_TOLERANCE


def test_resnet18(tmp_path):
    name = "timm/resnet18.a1_in1k"
    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), 224, mode="bicubic")
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    error, _ = error_of(tmp_path, download(name) / "model.safetensors", model, images)
    print(f"{name}: off by {error:.2g}")
    assert error <= PUBLISHED_TOLERANCE


def tiny_llama(rope=None, **changes):
    config = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-3}
    config["rope_parameters"] = {"rope_type": "default", "rope_theta": 300.0} | (rope or {})
    return scrambled(tf.LlamaForCausalLM(tf.LlamaConfig(**config | changes)))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tie_word_embeddings": True, "head_dim": 16, "rope": LLAMA_3},
        {"attention_bias": True, "mlp_bias": True, "rope": {"rope_type": "linear", "factor": 3.0}},
    ],
)
def test_llama_in_shards(tmp_path, changes):
    model = tiny_llama(**changes)
    model.save_pretrained(tmp_path / "m", max_shard_size="20KB")
    assert (tmp_path / "m/model.safetensors.index.json").exists()
    assert_alike(tmp_path, "m", model, IDS)


def edit_config(folder, removed=(), **fields):
    config = json.loads((folder / "config.json").read_text())
    config = {key: value for key, value in config.items() if key not in removed}
    (folder / "config.json").write_text(json.dumps(config | fields))


@pytest.mark.parametrize(
    "edit",
    [
        {"rope_scaling": {"type": "linear", "factor": 3.0}},
        {"rope_scaling": LLAMA_3, "rope_theta": 70.0, "original_max_position_embeddings": 16},
        {"removed": ["rope_parameters", "rms_norm_eps", "tie_word_embeddings", "hidden_act"]},
    ],
)
def test_llama_as_transformers_reads_its_config(tmp_path, edit):
    model = tiny_llama()
    # Small embeddings let epsilon show.
    model.model.embed_tokens.weight.data *= 0.02
    model.save_pretrained(tmp_path / "m")
    edit_config(tmp_path / "m", **edit)
    assert_alike(tmp_path, "m", tf.AutoModelForCausalLM.from_pretrained(tmp_path / "m"), IDS)


def test_llama_without_a_head(tmp_path):
    model = tiny_llama().model
    model.save_pretrained(tmp_path / "m")
    assert_alike(tmp_path, "m", model, IDS)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_step_and_back(tmp_path, family, tied):
    """The file holds the head even if it is tied. transformers loads what Voltaic has saved."""
    changes = {"tie_word_embeddings": tied, "pad_token_id": int(IDS[0, 3])}
    calm = {"embd_pdrop": 0.0, "attn_pdrop": 0.0, "resid_pdrop": 0.0}
    model = tiny_llama(**changes) if family == "llama" else tiny_gpt2(**changes, **calm)
    model.config.save_pretrained(tmp_path / "m")
    tensors = {name: x.clone() for name, x in model.state_dict().items()}
    save_file(tensors, tmp_path / "m/model.safetensors")
    tuned_weights(tmp_path, "m", IDS)
    (tmp_path / "run/weights.safetensors").replace(tmp_path / "m/model.safetensors")
    ours, report = type(model).from_pretrained(tmp_path / "m", output_loading_info=True)
    assert not any(report.values())

    model(IDS, labels=IDS).loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    assert_close(ours.state_dict(), model.state_dict(), RANDOM_TOLERANCE)


def test_llama_3_in_gguf(tmp_path):
    model = tiny_llama(LLAMA_3, head_dim=16)
    divisors = 300.0 ** (-torch.arange(8) / 8) / model.model.rotary_emb.inv_freq
    config = model.config.to_dict() | {"rope_theta": 300.0}
    write_llama_gguf(
        tmp_path / "w.gguf", model.state_dict(), config, {"rope_freqs.weight": divisors}
    )
    assert_alike(tmp_path, "w.gguf", model, IDS)


def tiny_gpt2(**changes):
    config = {"vocab_size": 50, "n_positions": 40, "n_embd": 32, "n_layer": 2, "n_head": 4}
    return scrambled(tf.GPT2LMHeadModel(tf.GPT2Config(**config | changes)))


def test_gpt2_with_other_settings(tmp_path):
    model = tiny_gpt2(
        activation_function="relu",
        n_inner=40,
        scale_attn_by_inverse_layer_idx=True,
        tie_word_embeddings=False,
    )
    model.save_pretrained(tmp_path / "m")
    assert_alike(tmp_path, "m", model, IDS)


def test_gpt2_without_a_prefix(tmp_path):
    model = tiny_gpt2()
    model.transformer.save_pretrained(tmp_path / "m")
    assert_alike(tmp_path, "m", model, IDS)


def test_distilgpt2_without_a_config(tmp_path):
    name = "distilbert/distilgpt2"
    (tmp_path / "w.safetensors").symlink_to(download(name) / "model.safetensors")
    assert_alike(tmp_path, "w.safetensors", tf.GPT2LMHeadModel.from_pretrained(name), IDS)


def test_gpt2_in_gguf(tmp_path):
    model = tiny_gpt2()
    write_gpt2_gguf(tmp_path / "w.gguf", model.state_dict(), model.config.to_dict())
    assert_alike(tmp_path, "w.gguf", model, IDS)


def test_resnext_without_a_config(tmp_path):
    bottleneck = timm.models.resnet.Bottleneck
    widths = {"channels": (16, 32, 32, 32), "cardinality": 2, "base_width": 16}
    model = scrambled(timm.models.ResNet(bottleneck, (2, 1, 1, 1), num_classes=7, **widths))
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    assert_alike(tmp_path, "w.safetensors", model, torch.randn(2, 3, 32, 32))


@pytest.mark.parametrize(
    "arguments",
    [{"global_pool": "max", "drop_rate": 0.5}]
    + [{"act_layer": name} for name in ["silu", "gelu", "gelu_tanh", "leaky_relu", "elu"]]
    + [{"act_layer": name} for name in ["sigmoid", "tanh"]],
)
def test_model_args_of_timm(tmp_path, arguments):
    arguments = arguments | {"channels": [8, 8, 16, 16], "layers": [1, 1, 1, 1]}
    model = scrambled(timm.create_model("resnet18", num_classes=7, **arguments))
    timm.models._hub.save_for_hf(model, tmp_path, model_args=arguments, safe_serialization=True)
    loaded = timm.create_model(f"local-dir:{tmp_path}", pretrained=True)
    assert_alike(tmp_path, tmp_path, loaded, torch.randn(2, 3, 64, 64))


@pytest.mark.parametrize("layer_type", ["basic", "bottleneck"])
def test_resnet_of_transformers(tmp_path, layer_type):
    config = tf.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 24], depths=[2, 1], layer_type=layer_type, num_labels=7
    )
    model = scrambled(tf.ResNetForImageClassification(config))
    model.save_pretrained(tmp_path / "m")
    assert_alike(tmp_path, "m", model, torch.randn(2, 3, 32, 32))
