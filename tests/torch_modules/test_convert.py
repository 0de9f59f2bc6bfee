"""What `convert` takes and leaves, and all that a converted model must still do."""

import contextlib
import copy
import importlib
import pickle
import subprocess
import sys
import warnings

import pytest

pytestmark = pytest.mark.peer

# The module in transformers.models, the class, its keywords and an input's shape.
LIBRARY_NORMS = [
    ("llama", "LlamaRMSNorm", {}, (2, 5, 24)),
    ("qwen2", "Qwen2RMSNorm", {"eps": 0.1}, (5, 24)),
    ("t5", "T5LayerNorm", {}, (2, 5, 24)),
    ("gemma", "GemmaRMSNorm", {}, (2, 3, 5, 24)),
    ("convnext", "ConvNextLayerNorm", {"data_format": "channels_first"}, (2, 24, 3, 24)),
    ("convnext", "ConvNextLayerNorm", {}, (2, 3, 5, 24)),
]


@pytest.fixture(params=LIBRARY_NORMS, ids=lambda case: f"{case[1]}{case[2]}")
def library_norm(request, torch):
    family, name, keywords, shape = request.param
    home = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    module = getattr(home, name)(24, **keywords)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module, torch.randn(shape) + 1


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_other_libraries_norms(torch, modules, library_norm, ran, dtype, bound):
    theirs, x = (each.to(getattr(torch, dtype)) for each in library_norm)
    ours = modules.convert(copy.deepcopy(theirs))
    results = []
    for module in ours, theirs:
        y = module(x.requires_grad_())
        found = torch.autograd.grad(y, [x, *module.parameters()], x.detach().cos())
        results.append((y, y.stride(), *(each / each.abs().max() for each in found)))
    assert ran() == {"norm", "gradient"}
    torch.testing.assert_close(*results, rtol=bound, atol=bound)


def test_a_recognised_norm_is_still_itself(torch, modules, library_norm, ran):
    module, x = library_norm
    kind, text, state = type(module), repr(module), module.state_dict(keep_vars=True)
    wanted, seen = module(x), []
    random_state = torch.get_rng_state()
    hook = module.register_forward_hook(lambda *_: seen.append(True))
    modules.convert(module)
    assert not seen
    assert torch.equal(torch.get_rng_state(), random_state)
    module(x)
    assert seen
    hook.remove()

    assert (isinstance(module, kind), repr(module)) == (True, text)
    assert all(each is state[key] for key, each in module.state_dict(keep_vars=True).items())
    assert b"pynorm.torch._" not in pickle.dumps(module)
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        ran()
        assert type(twin) is type(module)
        torch.testing.assert_close(twin(x), wanted)
        assert ran() == {"norm"}
    assert type(modules.revert(module)) is kind


def test_recognised_norms_compile_and_export(torch, modules, library_norm, ran):
    module, x = library_norm
    wanted = module(x)
    modules.convert(module)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(module, fullgraph=True, backend="eager")(x), wanted)
    assert ran() == {"norm"}
    assert "pynorm" not in torch.export.export(module, (x,)).graph_module.code


def test_unusual_calls_go_to_the_modules_own_code(torch, modules, library_norm, ran):
    theirs, x = library_norm
    ours = modules.convert(copy.deepcopy(theirs))
    assert torch.equal(ours(x.bfloat16()), theirs(x.bfloat16()))
    assert ours.to("meta")(x.to("meta")).is_meta
    assert not ran()
    assert isinstance(modules.convert(copy.deepcopy(theirs).to("meta")), modules.RecognisedNorm)


def rms(x, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


IMPOSTORS = {
    "eps outside": lambda m, x: m.weight * x / (x.square().mean(-1, keepdim=True).sqrt() + m.eps),
    "another eps": lambda m, x: m.weight * rms(x, 2 * m.eps),
    "no weight": lambda m, x: rms(x, m.eps),
    "dropout": lambda m, x: (
        m.weight * rms(x, m.eps) * (x.new_ones(()).uniform_() if m.training else 1)
    ),
    "clamped": lambda m, x: m.weight * rms(x.clamp(-1e4, 1e4), m.eps),
    "gives float32": lambda m, x: m.weight * rms(x.float(), m.eps),
    "in place": lambda m, x: x.copy_(m.weight * rms(x, m.eps)),
    "a pair": lambda m, x: (m.weight * rms(x, m.eps), None),
    "unbiased": lambda m, x: (
        m.weight * (x - x.mean(-1, True)) / (x.var(-1, True, True) + m.eps).sqrt()
    ),
    "raises": lambda m, x: 1 / 0,
}


def norm_module(torch, forward, size=4096):
    module = type("OwnNorm", (torch.nn.Module,), {"forward": forward})()
    module.weight, module.eps = torch.nn.Parameter(torch.ones(size)), 1e-6
    return module


@pytest.mark.parametrize("forward", IMPOSTORS.values(), ids=IMPOSTORS)
def test_a_module_that_only_looks_like_a_norm_is_left(torch, modules, forward):
    model = torch.nn.ModuleDict({"own": norm_module(torch, forward)}).eval()
    with pytest.warns(UserWarning, match="nothing was converted"):
        modules.convert(model)
    assert not isinstance(model["own"], modules.RecognisedNorm)
    assert "on a probe input" in modules.explain(model)["own"]


def test_further_arguments_and_a_changed_eps(torch, modules, ran):
    module = norm_module(torch, lambda m, x, gate=1: gate * m.weight * rms(x, m.eps), 8)
    x = torch.randn(3, 8)
    modules.convert(module).eps = 0.5
    torch.testing.assert_close(module(x), rms(x, 0.5))
    assert ran() == {"norm"}
    torch.testing.assert_close(module(x, gate=2), 2 * rms(x, 0.5))
    assert not ran()


def test_a_whole_language_model(torch, modules, ran):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model, tokens = LlamaForCausalLM(config), torch.randint(50, (2, 7))
    wanted = model(tokens).logits
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        modules.convert(modules.convert(model))
    assert sum(isinstance(each, modules.RecognisedNorm) for each in model.modules()) == 5
    assert modules.explain(model) == {}
    torch.testing.assert_close(model(tokens).logits, wanted)
    assert ran() == {"norm"}


def test_transformers_is_not_imported():
    program = "import sys, pynorm.torch; sys.exit('transformers' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_storage_can_be_freed_and_resized(torch, modules, network):
    model, x = modules.convert(network)[1], torch.randn(2, 8, 5)
    for mode in torch.no_grad, torch.enable_grad:
        with mode():
            y = model(x)
    y.sum().backward()
    for tensor in x, y.detach(), model.weight.data, model.weight.grad:
        assert tensor.untyped_storage().resize_(0).nbytes() == 0
    assert x.resize_(100).shape == (100,)


@pytest.mark.filterwarnings("ignore")  # torch calls its quantisation deprecated
def test_eager_quantisation(torch, modules):
    from torch.ao import quantization

    def quantised(model):
        model = quantization.QuantWrapper(model).eval()
        model.qconfig = quantization.default_qconfig
        quantization.prepare(model, inplace=True)(x)
        return quantization.convert(model)(x)

    nn, x = torch.nn, torch.randn(2, 4, 6)
    model = nn.Sequential(nn.LayerNorm(6), nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, affine=True))
    got = quantised(modules.convert(copy.deepcopy(model)))
    torch.testing.assert_close(got, quantised(model), rtol=0, atol=0.05)
    with pytest.raises(ValueError, match="activation='relu' cannot be quantised"):
        quantised(modules.GroupNorm(2, 4, activation="relu"))


@pytest.mark.filterwarnings("ignore")  # some of these are deprecated, and say so
@pytest.mark.parametrize(
    "how", ["fx", "prune", "parametrize", "functional_call", "dynamic", "default device", "script"]
)
def test_other_model_transforms(torch, modules, network, how):
    from torch.nn.utils import parametrize, prune
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    def transformed(model):
        if how == "fx":
            return torch.fx.symbolic_trace(model)(x)
        if how == "script":
            return torch.jit.script(model)(x)
        if how == "dynamic":
            return torch.ao.quantization.quantize_dynamic(model)(x)
        if how == "functional_call":
            halved = {name: each / 2 for name, each in model.named_parameters()}
            return torch.func.functional_call(model, halved, (x,))
        for norm in model[1], model[4]:
            if how == "prune":
                prune.custom_from_mask(norm, "weight", torch.arange(len(norm.weight)) % 2)
            if how == "parametrize":
                parametrize.register_parametrization(norm, "weight", torch.nn.Tanh())
        with torch.device("cpu") if how == "default device" else contextlib.nullcontext():
            return model(x)

    x, model = torch.randn(2, 3, 5, 6), network.append(LlamaRMSNorm(6))
    converted = modules.convert(copy.deepcopy(model))
    torch.testing.assert_close(transformed(converted), transformed(model), rtol=1e-4, atol=1e-4)
