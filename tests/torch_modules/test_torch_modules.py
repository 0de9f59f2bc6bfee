"""pynorm.torch against torch's own modules."""

import copy
import doctest
import io
import pickle
from types import SimpleNamespace

import pytest

import pynorm

pytestmark = pytest.mark.peer

# Class name, constructor arguments, keywords, input shape.
CASES = [
    ("GroupNorm", (2, 6), {}, (2, 6, 5, 7)),
    ("GroupNorm", (3, 6), {"affine": False, "eps": 0.1}, (2, 6, 9)),
    ("GroupNorm", (2, 6), {}, (3, 6)),
    ("GroupNorm", (6, 6), {"bias": False}, (1, 6, 3, 4, 5)),
    ("LayerNorm", (33,), {}, (2, 5, 33)),
    ("LayerNorm", ((5, 7),), {"bias": False}, (2, 3, 5, 7)),
    ("LayerNorm", (9,), {"elementwise_affine": False, "eps": 0.1}, (9,)),
    ("RMSNorm", (33,), {}, (2, 5, 33)),
    ("RMSNorm", ((5, 7),), {"elementwise_affine": False, "eps": 0.1}, (2, 3, 5, 7)),
    ("InstanceNorm1d", (3,), {"affine": True}, (2, 3, 40)),
    ("InstanceNorm1d", (3,), {}, (3, 40)),
    ("InstanceNorm2d", (3,), {"affine": True, "eps": 0.1}, (2, 3, 5, 7)),
    ("InstanceNorm2d", (3,), {"affine": True}, (3, 5, 7)),
    ("InstanceNorm3d", (3,), {"affine": True}, (2, 3, 4, 5, 7)),
]
ONE_PER_OP = [CASES[0], CASES[4], CASES[7], CASES[11]]
OPS = {"Group": "group_norm", "Layer": "layer_norm", "RMS": "rms_norm", "Instance": "instance_norm"}
every_case = pytest.mark.parametrize("pair", CASES, indirect=True, ids=str)
every_op = pytest.mark.parametrize("pair", ONE_PER_OP, indirect=True, ids=lambda case: case[0])


@pytest.fixture
def pair(request, torch, modules):
    """torch's module and pynorm's, with the same random parameters, and an input for them."""
    name, args, keywords, shape = request.param
    theirs = getattr(torch.nn, name)(*args, **keywords)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours = getattr(modules, name)(*args, **keywords)
    ours.load_state_dict(theirs.state_dict())
    op = OPS[name.partition("Norm")[0]]
    return SimpleNamespace(ours=ours, theirs=theirs, x=torch.randn(shape), op=op)


def layouts(x):
    """x's values in C order, channels last, Fortran order, and with gaps."""
    yield x
    if x.dim() > 2:
        yield x.movedim(1, -1).contiguous().movedim(-1, 1)
    reverse = tuple(reversed(range(x.dim())))
    yield x.permute(reverse).contiguous().permute(reverse)
    yield x.repeat_interleave(2, dim=-1)[..., ::2]


@every_case
@pytest.mark.parametrize(
    ("dtype", "bound"),
    [("float32", 1e-5), ("float64", 1e-12), ("float16", 2**-10), ("bfloat16", 2**-7)],
)
def test_values_and_strides_are_torchs(torch, pair, ran, dtype, bound):
    dtype = getattr(torch, dtype)
    ours, theirs = pair.ours.to(dtype), pair.theirs.to(dtype)
    exact = copy.deepcopy(theirs).double()
    for x in layouts(pair.x.to(dtype)):
        ran()
        with torch.no_grad():
            y, torchs = ours(x), theirs(x)
            torch.testing.assert_close(y.double(), exact(x.double()), rtol=bound, atol=bound)
        assert ran() == {"norm"}
        assert y.dtype == dtype
        assert y.is_contiguous() or y.stride() == torchs.stride()
        assert y.is_contiguous() == torchs.is_contiguous() or pair.op == "rms_norm"


@every_op
def test_bfloat16_input_with_float32_parameters(torch, pair, ran):
    x = pair.x.bfloat16()
    with torch.inference_mode(), torch.autocast("cpu"):
        torch.testing.assert_close(pair.ours(x), pair.theirs(x.float()).bfloat16())
    assert ran() == {"norm"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_default_eps_of_rms_norm(torch, modules, dtype):
    dtype = getattr(torch, dtype)
    x = torch.full((4,), 1e-8 if dtype == torch.float64 else 3e-4, dtype=dtype)
    y = modules.RMSNorm(4, elementwise_affine=False)(x)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, (4,)))


@every_case
def test_state_dict_repr_and_pickle(torch, pair):
    pair.theirs.load_state_dict(pair.ours.state_dict())
    assert repr(pair.ours) == repr(pair.theirs)
    assert b"pynorm.torch._" not in pickle.dumps(pair.ours)
    restored = pickle.loads(pickle.dumps(pair.ours))
    assert type(restored) is type(pair.ours)
    with torch.no_grad():
        assert torch.equal(restored(pair.x), pair.ours(pair.x))


@every_op
@pytest.mark.parametrize("wanted", ["input", "parameters"])
def test_gradients_are_torchs(torch, pair, ran, wanted):
    def gradients(module):
        x = pair.x.clone().requires_grad_(wanted == "input")
        module.requires_grad_(wanted == "parameters")
        leaves = [x] if wanted == "input" else list(module.parameters())
        return torch.autograd.grad(module(x).sin().sum(), leaves)

    torch.testing.assert_close(gradients(pair.ours), gradients(pair.theirs))
    assert ran() == {"norm", "gradient"}


@every_op
def test_frozen_modules_need_no_grad_mode(pair, ran):
    pair.ours.requires_grad_(False)(pair.x)
    assert ran() == {"norm"}


@every_op
def test_forward_mode_and_nested_transforms(torch, pair):
    def derivatives(module):
        module.requires_grad_(False)
        ad = torch.autograd.forward_ad
        with ad.dual_level():
            tangent = ad.unpack_dual(module(ad.make_dual(pair.x, pair.x.cos()))).tangent
        nested = torch.func.grad(lambda x: torch.vmap(module)(x).sin().sum())
        return tangent, nested(pair.x[None])

    torch.testing.assert_close(derivatives(pair.ours), derivatives(pair.theirs))


@every_op
def test_other_devices_and_empty_batches(torch, pair):
    with torch.no_grad():
        if pair.op != "instance_norm":  # torch's own refuses an empty batch with weights
            assert pair.ours(pair.x[:0]).shape == pair.x[:0].shape
        assert pair.ours.to("meta")(pair.x.to("meta")).is_meta


@pytest.mark.parametrize(
    ("name", "args", "shape", "dtype"),
    [
        ("GroupNorm", (2, 6), (2, 4, 3), "float32"),
        ("GroupNorm", (2, 6), (6,), "float32"),
        ("GroupNorm", (6, 6), (1, 6), "float32"),
        ("GroupNorm", (2, 6), (2, 6, 3), "int32"),
        ("LayerNorm", (6, 1e-5, False), (2, 5), "float32"),
        ("LayerNorm", ((2, 6),), (6,), "float32"),
        ("RMSNorm", (6, None, False), (2, 5), "float32"),
        ("InstanceNorm1d", (3,), (2, 3, 1), "float32"),
        ("InstanceNorm2d", (3,), (3, 5), "float32"),
    ],
)
def test_bad_input_raises_torchs_error(torch, modules, name, args, shape, dtype):
    errors = []
    for home in (modules, torch.nn):
        with torch.no_grad(), pytest.raises((RuntimeError, ValueError)) as error:
            getattr(home, name)(*args)(torch.ones(shape, dtype=getattr(torch, dtype)))
        errors.append(repr(error.value))
    assert errors[0] == errors[1]


def test_running_statistics_are_kept_up_and_used(torch, modules):
    ours, theirs = (
        home.InstanceNorm2d(3, track_running_stats=True) for home in (modules, torch.nn)
    )
    x = torch.randn(2, 3, 4, 5) + 3
    assert torch.equal(ours(x), theirs(x))
    assert torch.equal(ours.eval()(x), theirs.eval()(x))


@every_op
def test_opcheck(torch, pair):
    weight, bias = pair.ours.weight, getattr(pair.ours, "bias", None)
    rest = {
        "group_norm": (2, weight, bias),
        "instance_norm": (weight, None),
        "layer_norm": (1, None, bias),
        "rms_norm": (1, weight),
    }[pair.op]
    for x in layouts(pair.x):
        op = getattr(torch.ops.pynorm, pair.op).default
        torch.library.opcheck(op, (x.detach().requires_grad_(), *rest, 1e-5))


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
def test_compiles_with_no_graph_break(torch, modules, network, ran, layout):
    converted = modules.convert(copy.deepcopy(network))
    compiled = torch.compile(converted, fullgraph=True, dynamic=True)
    for shape in [(2, 3, 5, 6), (4, 3, 7, 6)]:
        x = torch.randn(shape).contiguous(memory_format=getattr(torch, layout))
        ran()
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), network(x), rtol=1e-4, atol=1e-4)
        assert ran() == {"norm"}


def test_compiles_for_training(torch, modules, network, ran):
    compiled = torch.compile(modules.convert(network), fullgraph=True, backend="aot_eager")
    compiled(torch.randn(2, 3, 5, 6)).sum().backward()
    assert network[1].weight.grad.any()
    assert ran() == {"norm", "gradient"}


@pytest.mark.filterwarnings("ignore")  # TorchScript is deprecated, and says so
@pytest.mark.parametrize("how", ["export", "script", "trace"])
def test_saved_graphs_hold_only_torchs_ops(torch, modules, network, ran, how):
    x, other, file = torch.randn(2, 3, 5, 6), torch.randn(2, 3, 5, 6), io.BytesIO()
    converted = modules.convert(copy.deepcopy(network))
    with torch.no_grad():
        if how == "export":
            loaded = torch.export.export(converted, (x,)).module()
        else:
            saved = torch.jit.trace(converted, x) if how == "trace" else torch.jit.script(converted)
            torch.jit.save(saved, file)
            loaded = torch.jit.load(io.BytesIO(file.getvalue()))
        ran()
        torch.testing.assert_close(loaded(other), network(other))
    assert not ran()


def test_docstrings(torch, modules):
    members = [getattr(modules, name) for name in modules.__all__ if name != "functional"]
    members += [getattr(modules.functional, name) for name in modules.functional.__all__]
    for member in members:
        names = {"torch": torch, "nn": torch.nn, "pynorm": pynorm, member.__name__: member}
        names["convert"] = modules.convert
        test = doctest.DocTestParser().get_doctest(member.__doc__, names, member.__name__, "", 0)
        failed, attempted = doctest.DocTestRunner().run(test)
        assert (failed, attempted > 0) == (0, True)


def test_the_released_schemas(torch, modules):
    affine = "Tensor? weight, Tensor? bias, float eps"
    for name, arguments in {
        "group_norm": f"int num_groups, {affine}",
        "instance_norm": affine,
        "layer_norm": f"int last_axes, {affine}",
        "rms_norm": "int last_axes, Tensor? weight, float eps",
    }.items():
        schema = getattr(torch.ops.pynorm, name).default._schema
        assert str(schema) == f"pynorm::{name}(Tensor x, {arguments}) -> Tensor"


def test_convert_swaps_only_what_is_safe(torch, modules):
    nn = torch.nn

    class Custom(nn.LayerNorm):
        pass

    swapped = [nn.GroupNorm(1, 2), nn.LayerNorm(2), nn.RMSNorm(2)]
    swapped += [nn.InstanceNorm1d(2), nn.InstanceNorm2d(2), nn.InstanceNorm3d(2)]
    left = [Custom(2), nn.InstanceNorm2d(2, track_running_stats=True), nn.BatchNorm2d(2)]
    model = nn.ModuleDict({"swapped": nn.ModuleList(swapped), "left": nn.ModuleList(left)})
    types, state = [type(module) for module in left], model.state_dict(keep_vars=True)

    assert modules.convert(modules.convert(model)) is model
    assert all(type(module) is getattr(modules, type(module).__name__) for module in swapped)
    assert [type(module) for module in left] == types
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(state)
    assert all(after[key] is state[key] for key in state)


def test_convert_keeps_hooks_on_a_lone_module(torch, modules, ran):
    module = torch.nn.LayerNorm(2).requires_grad_(False)
    module.register_forward_hook(lambda module, inputs, y: y.sign())
    assert modules.convert(module)(torch.tensor([1.0, 3.0])).tolist() == [-1, 1]
    assert ran() == {"norm"}


def test_convert_refuses_a_state_dict(torch, modules):
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, not OrderedDict"):
        modules.convert(torch.nn.LayerNorm(2).state_dict())


@every_op
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_dispatch_mode_sees_the_custom_op(torch, pair, pre_dispatch):
    from torch.fx.experimental.proxy_tensor import make_fx

    with torch.no_grad():
        graph = make_fx(pair.ours, pre_dispatch=pre_dispatch)(pair.x)
        assert f"torch.ops.pynorm.{pair.op}" in graph.code
        assert torch.equal(graph(pair.x.cos()), pair.ours(pair.x.cos()))
