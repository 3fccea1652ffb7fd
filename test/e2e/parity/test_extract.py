"""The scripts that `voltaic extract` writes, against small twins in PyTorch.

against_publishers.py holds them to transformers and timm themselves.
"""

import json

import pytest
import torch
from harness import GRADIENT_TOLERANCE, OUTPUT_TOLERANCE, assert_close, voltaic
from published import extracted_output, tuned_weights, write_gpt2_gguf, write_llama_gguf
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as f

IDS = torch.tensor([[3, 0, 10, 7, 7, 1], [9, 2, 2, 5, 8, 4]])


def drawn(shapes):
    torch.manual_seed(0)
    return {name: torch.randn(shape) * 0.3 for name, shape in shapes.items()}


def publish(folder, tensors, config=None):
    save_file(tensors, folder / "model.safetensors")
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return "model.safetensors"


def assert_extracted_alike(folder, weights, x, expected):
    output, report = extracted_output(folder, weights, x)
    assert_close({"output": output}, {"output": expected.detach()}, OUTPUT_TOLERANCE)
    return report


def attend(q, k, v, size, rotate=lambda x: x):
    q, k, v = (x.unflatten(-1, (-1, size)).transpose(1, 2) for x in (q, k, v))
    mixed = f.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_gpt2(tmp_path, form):
    config = {"model_type": "gpt2", "n_head": 2, "layer_norm_epsilon": 1e-2, "attn_pdrop": 0.5}
    layers = {"h.0.attn.c_attn": (8, 24), "h.0.attn.c_proj": (8, 8), "h.0.mlp.c_fc": (8, 20)}
    layers |= {"h.0.mlp.c_proj": (20, 8), "h.0.ln_1": (8,), "h.0.ln_2": (8,), "ln_f": (8,)}
    shapes = {"wte.weight": (11, 8), "wpe.weight": (9, 8)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    w = drawn(shapes)

    def layer(name, x):
        weight, bias = w[f"{name}.weight"].double(), w[f"{name}.bias"].double()
        return f.layer_norm(x, [8], weight, bias, 1e-2) if "ln" in name else x @ weight + bias

    x = w["wte.weight"].double()[IDS] + w["wpe.weight"][:6]
    mixed = attend(*layer("h.0.attn.c_attn", layer("h.0.ln_1", x)).chunk(3, -1), size=4)
    x = x + layer("h.0.attn.c_proj", mixed)
    hidden = f.gelu(layer("h.0.mlp.c_fc", layer("h.0.ln_2", x)), approximate="tanh")
    logits = layer("ln_f", x + layer("h.0.mlp.c_proj", hidden)) @ w["wte.weight"].double().T

    tensors = {f"transformer.{name}": x for name, x in w.items()}
    if form == "gguf":
        write_gpt2_gguf(tmp_path / "w.gguf", tensors, config)
    else:
        publish(tmp_path, tensors | {"transformer.h.0.attn.bias": torch.ones(1, 1, 9, 9)}, config)
    assert_extracted_alike(tmp_path, tmp_path, IDS, logits)


LLAMA_CONFIG = {"num_attention_heads": 4, "rms_norm_eps": 1e-2, "rope_theta": 50.0}


def llama_tensors():
    block = {"self_attn.q_proj": (24, 8), "self_attn.k_proj": (12, 8), "self_attn.v_proj": (12, 8)}
    block |= {"self_attn.o_proj": (8, 24), "mlp.gate_proj": (20, 8), "mlp.up_proj": (20, 8)}
    block |= {"mlp.down_proj": (8, 20), "input_layernorm": (8,), "post_attention_layernorm": (8,)}
    shapes = {f"model.layers.0.{name}": shape for name, shape in block.items()}
    shapes |= {"model.embed_tokens": (11, 8), "model.norm": (8,), "lm_head": (11, 8)}
    return drawn({f"{name}.weight": shape for name, shape in shapes.items()})


def llama_logits(tensors, ids, rope_factor=1, padding=None):
    w = {name.split(".")[-2]: x.double() for name, x in tensors.items()}
    w.setdefault("lm_head", w["embed_tokens"])

    def layer(name, x):
        return f.rms_norm(x, [8], w[name], 1e-2) if "norm" in name else x @ w[name].T

    def rotate(x):
        angles = torch.arange(ids.shape[1])[:, None] * 50.0 ** (-torch.arange(3).double() / 3)
        turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles / rope_factor)
        return torch.cat([turned.real, turned.imag], -1)

    x = f.embedding(ids, w["embed_tokens"], padding)
    parts = [layer(f"{part}_proj", layer("input_layernorm", x)) for part in "qkv"]
    x = x + layer("o_proj", attend(*parts, 6, rotate))
    h = layer("post_attention_layernorm", x)
    x = x + layer("down_proj", f.silu(layer("gate_proj", h)) * layer("up_proj", h))
    return layer("lm_head", layer("norm", x))


def test_llama(tmp_path):
    tensors = llama_tensors()
    publish(tmp_path, tensors, LLAMA_CONFIG)
    report = assert_extracted_alike(tmp_path, tmp_path, IDS, llama_logits(tensors, IDS))
    assert report["guesses"] == []


@pytest.mark.parametrize(
    ("keys", "factor"),
    [
        ({"rope.scaling.factor": 4.0, "rope.scale_linear": 2.0}, 4),
        ({"rope.scaling.factor": 4.0, "rope.scaling.type": "none"}, 1),
    ],
)
def test_llama_in_gguf(tmp_path, keys, factor):
    tensors = llama_tensors()
    write_llama_gguf(tmp_path / "w.gguf", tensors, LLAMA_CONFIG | {"gguf": keys}, {})
    assert_extracted_alike(tmp_path, tmp_path, IDS, llama_logits(tensors, IDS, factor))


@pytest.mark.parametrize(
    "key", ["attention.sliding_window", "rope.scaling.attn_factor", "expert_count"]
)
def test_other_keys_of_gguf_are_refused(tmp_path, key):
    write_llama_gguf(tmp_path / "w.gguf", llama_tensors(), LLAMA_CONFIG | {"gguf": {key: 2.0}}, {})
    with pytest.raises(AssertionError, match=f"`llama.{key}`"):
        voltaic(tmp_path, "extract", "w.gguf")


def test_step_of_a_tied_llama_with_padding(tmp_path):
    """The padding token's row moves too, but only as a row of the head."""
    tensors = llama_tensors()
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    config = LLAMA_CONFIG | {"tie_word_embeddings": True, "pad_token_id": 2}
    tuned = tuned_weights(tmp_path, publish(tmp_path, tensors, config), IDS)

    w = {name: x.double().requires_grad_() for name, x in tensors.items() if "lm_head" not in name}
    f.cross_entropy(llama_logits(w, IDS[:, :-1], padding=2).mT, IDS[:, 1:]).backward()
    assert_close(tuned, {name: (x - x.grad).detach() for name, x in w.items()}, GRADIENT_TOLERANCE)


def test_resnet(tmp_path):
    convs = {"conv1": (4, 3, 7), "layer1.0.conv1": (4, 4, 3), "layer1.0.conv2": (4, 4, 3)}
    convs |= {"layer2.0.conv1": (6, 4, 3), "layer2.0.conv2": (6, 6, 3)}
    convs |= {"layer2.0.downsample.0": (6, 4, 1)}
    norm_of = {name: name.replace("conv", "bn").replace("sample.0", "sample.1") for name in convs}
    statistics = ["running_mean", "running_var", "weight", "bias"]
    shapes = {"fc.weight": (5, 6), "fc.bias": (5,)}
    for name, shape in convs.items():
        shapes[f"{name}.weight"] = (*shape, shape[-1])
        shapes |= {f"{norm_of[name]}.{part}": shape[:1] for part in statistics}
    tensors = {n: x.exp() if n.endswith("var") else x for n, x in drawn(shapes).items()}
    w = {name: x.double() for name, x in tensors.items()}

    def conv(name, x, stride=1):
        y = f.conv2d(x, w[f"{name}.weight"], None, stride, convs[name][-1] // 2)
        return f.batch_norm(y, *(w[f"{norm_of[name]}.{part}"] for part in statistics))

    images = torch.randn(2, 3, 20, 20)
    x = f.max_pool2d(conv("conv1", images.double(), 2).relu(), 3, 2, 1)
    x = (x + conv("layer1.0.conv2", conv("layer1.0.conv1", x).relu())).relu()
    y = conv("layer2.0.conv2", conv("layer2.0.conv1", x, 2).relu())
    pooled = (y + conv("layer2.0.downsample.0", x, 2)).relu().mean([2, 3])
    logits = f.linear(pooled, w["fc.weight"], w["fc.bias"])
    assert_extracted_alike(tmp_path, publish(tmp_path, tensors), images, logits)


def deep():
    layers = [nn.Linear(5, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 4), nn.LayerNorm(4)]
    for _ in range(3):
        layers += [nn.ReLU(), nn.Linear(4, 4)]
    return nn.Sequential(*layers)


def oddly_named():
    inner = nn.Sequential(nn.ReLU(), nn.Linear(7, 6, bias=False))
    net = nn.Sequential()
    for name, layer in {"linear": nn.Linear(5, 7), "model": inner, "act": nn.ReLU()}.items():
        net.add_module(name, layer)
    net.add_module("head", nn.Linear(6, 2))
    return net


@pytest.mark.parametrize("make", [deep, oddly_named])
def test_mlp(tmp_path, make):
    torch.manual_seed(0)
    net, x = make(), torch.randn(3, 5)
    net(torch.randn(8, 5))
    weights = publish(tmp_path, net.state_dict())
    report = assert_extracted_alike(tmp_path, weights, x, net.double().eval()(x.double()))
    assert "activation_function = relu" in report["guesses"]
