"""Writes the .vt program that trains a single layer.

The inputs are weights, so that their gradients are computed too. The loss is the output's inner
product with a fixed tensor, which is then the output's gradient.
"""

from .programs import block
from .random_layers import Layer

# The loss has no minimum, and at this rate the weights stay where they began.
LEARNING_RATE = 1e-9
FUNCTIONS = ("max_pool2d", "avg_pool2d", "upsample", "softmax", "log_softmax")
TRAINING = f"""\
fn itself(output, target)
    return output

dataset unused
    shape 1
    targets inputs
    batch 1

train net on unused
    steps 1_000_000
    loss itself
    optimizer sgd
    lr {LEARNING_RATE}
"""


def attention_source(layer: Layer) -> tuple[list[str], str]:
    scores = [layer.shape[2], layer.others["k"][2]]
    seen = layer.arguments.get("seen")
    behind = f"iota({scores}, 0) - iota({scores}, 1)"
    members, option = {
        "none": ([], ""),
        "causal": ([], ", causal=true"),
        "sliding": ([], f", causal=true, mask={behind} < {seen}"),
        "padding": ([f"keys = state(arange({scores[1]}) < {seen})"], ", mask=keys"),
        "bias": ([f"offsets = state(normal({scores}))"], ", mask=offsets"),
    }[layer.arguments["mask"]]
    return members, f"attention(x, k, v{option})"


def call_source(layer: Layer) -> tuple[list[str], str]:
    """The members that the layer needs, and the expression of its output."""
    arguments = layer.listed_arguments
    match layer.kind:
        case "attention":
            return attention_source(layer)
        case "embedding":
            return [], "gather(x, ids)"
        case "take_along_axis":
            return [], "take_along_axis(x, ids)"
        case "scatter_add":
            return [], f"scatter_add(x, ids, {layer.arguments['count']})"
        case "concat":
            return [], f"concat([{', '.join(layer.inputs)}], {arguments})"
        case kind if kind in FUNCTIONS:
            return [], f"{kind}(x, {arguments})"
    return [f"layer = {layer.kind}({arguments})"], "layer(x)"


def layer_source(layer: Layer) -> str:
    lines = [f"{name} = param(normal({list(shape)}))" for name, shape in layer.inputs.items()]
    if layer.ids:
        lines.append(f"ids = state(int(uniform({list(layer.ids[0])}, 0, {layer.ids[1]})))")
    members, output = call_source(layer)
    lines += [*members, f"slope = state(normal({output}.shape))"]
    lines += ["fn forward(unused)", f"    return reshape(sum({output} * slope), [1, 1])"]
    return f"# {layer}\n{block('model net', lines)}\n{TRAINING}"
