"""JAX programs of our own, each with the types of its arguments. JAX's answer is the right one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax.scipy import special

PROGRAMS = {}


def program(*arguments, among=PROGRAMS):
    """An argument is a shape of normal f32, or `(shape, low, high)` of i32."""

    def register(function):
        among[function.__name__] = function, arguments
        return function

    return register


def drawn(arguments, seed=0):
    rng = np.random.default_rng(seed)
    return [
        rng.integers(*each[1:], each[0]).astype(np.int32)
        if each and isinstance(each[0], tuple)
        else rng.standard_normal(each).astype(np.float32)
        for each in arguments
    ]


def gradients(loss, *arguments):
    return jax.value_and_grad(loss, tuple(range(len(arguments))))(*arguments)


def convolve(x, w, stride=1, **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, (stride,) * 2, "SAME", None, None, layout, **options)


@program((2, 6, 6, 4), (3, 3, 4, 4), (3, 3, 2, 6))
def conv_net_gradient(x, first, second):
    def loss(x, first, second):
        y = nn.relu(convolve(x, first, 2))
        return jnp.mean(convolve(y, second, feature_group_count=2) ** 2)

    return gradients(loss, x, first, second)


@program((2, 7, 6, 3))
def max_pool_gradient(x):
    window, strides = (1, 3, 2, 1), (1, 2, 2, 1)
    return gradients(
        lambda x: jnp.sum(lax.reduce_window(x, -jnp.inf, lax.max, window, strides, "SAME") ** 2), x
    )


@program((2, 7, 6, 3))
def average_pool_gradient(x):
    window, strides = (1, 3, 3, 1), (1, 2, 1, 1)
    return gradients(
        lambda x: jnp.sum(jnp.tanh(lax.reduce_window(x, 0.0, lax.add, window, strides, "VALID"))), x
    )


@program((1, 4, 4, 2), (3, 3, 2, 3))
def transposed_convolution(x, w):
    return lax.conv_transpose(x, w, (2, 2), "SAME")


@program((2, 5, 2, 4), (2, 5, 2, 4), (2, 5, 2, 4))
def attention_gradient(q, k, v):
    return gradients(
        lambda *each: jnp.sum(nn.dot_product_attention(*each, is_causal=True) ** 2), q, k, v
    )


@program((4, 8), (8,), (8, 5), ((4,), 0, 5))
def layer_norm_gradient(x, scale, w, labels):
    def loss(x, scale, w):
        logits = nn.gelu(nn.standardize(x) * scale, approximate=False) @ w
        return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()

    return gradients(loss, x, scale, w)


@program((5, 3), (3, 4), (4, 4))
def scan_gradient(xs, w, u):
    def loss(w, u):
        return lax.scan(lambda h, x: (nn.sigmoid(x @ w + h @ u), h.sum()), jnp.ones(4), xs)[1].sum()

    return gradients(loss, w, u)


@program((9, 4), ((2, 5), 0, 9))
def embedding_gradient(table, ids):
    return gradients(lambda table: jnp.sum(jnp.sin(table[ids])), table)


@program((12,))
def activations(x):
    names = "silu softplus elu selu mish hard_swish leaky_relu log_sigmoid soft_sign celu"
    return [gradients(lambda x, n=n: getattr(nn, n)(x).sum(), x) for n in names.split()]


@program((4, 4))
def nested_loops(x):
    inner = lambda i, y: lax.fori_loop(0, i, lambda j, z: z.at[i, j].add(x[j, i]), y)  # noqa: E731
    return lax.fori_loop(0, 4, inner, x)


@program(((6,), 1, 30))
def collatz(starts):
    def steps(n):
        step = lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1)  # noqa: E731
        return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]

    return jax.vmap(steps)(starts)


@program((5,), ((4,), -1, 5))
def branches(x, picks):
    chosen = lax.map(lambda n: lax.switch(n, [jnp.sin, jnp.exp, lambda y: y * x], x), picks)
    return chosen, lax.cond(x[0] > 0, lambda: (x + 1, 1), lambda: (x[::-1], 2))


@program((4, 7))
def arg_extremes(x):
    y = jnp.round(x).at[1, 3].set(jnp.nan)
    return jnp.argmax(y, 1), jnp.argmin(y, 0), jnp.argmax(x), jnp.argmax(x > 0, 1)


@program((3, 9))
def running_totals(x):
    return (
        jnp.cumsum(x, 1),
        jnp.cumprod(x, 0),
        lax.cummax(x, 1, reverse=True),
        lax.cumlogsumexp(x, 1),
        lax.associative_scan(jnp.add, x, axis=1),
    )


@program((3, 8), ((3, 8), 0, 3))
def sorting(x, keys):
    y = x.at[0, 2].set(jnp.nan).at[1, :2].set(jnp.array([0.0, -0.0]))
    return (
        jnp.sort(y, 0),
        jnp.argsort(y),
        jnp.argsort(keys, descending=True),
        lax.sort((keys, x), num_keys=2),
        jnp.median(x, 1),
    )


@program((3, 9))
def top_k(x):
    return lax.top_k(jnp.round(x), 4), gradients(lambda x: lax.top_k(x, 2)[0].prod(), x)


@program((3, 16))
def approximate_top_k(x):
    return lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, reduction_dimension=0)


@program((6, 5), ((7,), -8, 9))
def taking(x, at):
    return [jnp.take(x, at, 1, mode=mode) for mode in ("clip", "fill", "wrap")], x[at, at[::-1]]


@program((8, 3), ((8,), -1, 5))
def segments(x, ids):
    kinds = (jax.ops.segment_sum, jax.ops.segment_max, jax.ops.segment_prod)
    return [each(x, ids, 4) for each in kinds], jnp.bincount(ids, length=4)


@program((6, 4), ((3,), 0, 6), (3, 4))
def updating(x, at, rows):
    return x.at[at].add(rows), x.at[at].min(rows), x.at[1:5:2, 2].set(7), x.at[at[0]].set(rows[0])


@program((4, 6), ((4,), -2, 8))
def batched_slices(x, at):
    cut = jax.vmap(lambda row, n: lax.dynamic_slice(row, (n,), (3,)))(x, at)
    return cut, jax.vmap(lambda row, n, new: lax.dynamic_update_slice(row, new, (n,)))(x, at, -cut)


@program(((7,), -1, 6))
def one_hot(ids):
    return nn.one_hot(ids, 5), jnp.unique(ids, size=4), jnp.nonzero(ids > 2, size=3)


@program((9,), (5,))
def searching(x, wanted):
    return jnp.searchsorted(jnp.sort(x), wanted), jnp.interp(wanted, jnp.sort(x), x)


@program(((), 0, 100))
def random_numbers(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return jax.random.normal(first, (3, 5)), jax.random.randint(second, (4,), 0, 10)


@program(((), 0, 100), (4, 6))
def dropout_and_sampling(seed, x):
    key = jax.random.key(seed)
    kept = jax.random.bernoulli(key, 0.7, x.shape)
    return x * kept, jax.random.categorical(key, x), jax.random.permutation(key, 6)


@program((4, 8), (8, 3))
def low_precision(x, w):
    narrow = (jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn, jnp.float8_e5m2)
    return [jnp.dot(x.astype(t), w.astype(t), preferred_element_type=jnp.float32) for t in narrow]


@program((4, 8), (8, 3))
def quantised(x, w):
    a, b = (jnp.clip(jnp.round(each * 60), -128, 127).astype(jnp.int8) for each in (x, w))
    return jnp.dot(a, b, preferred_element_type=jnp.int32) >> 3, a * a, a.astype(jnp.uint8) // 3


@program((4, 5))
def rearranging(x):
    padded = [jnp.pad(x, ((1, 2), (2, 0)), mode) for mode in ("constant", "reflect", "edge")]
    return padded, jnp.roll(x, 2, 1), jnp.tile(x, (2, 1)), jnp.repeat(x, 2, 0), jnp.diag(x[0])


@program((3, 4, 5), (3, 5, 2))
def einsums(x, y):
    return jnp.einsum("bij,bjk->kib", x, y), jnp.einsum("bij,bjk->", x, y), jnp.trace(x, 0, 1, 2)


@program((16,))
def special_functions(x):
    unit = jnp.tanh(x)
    return (
        [each(x * 3) for each in (special.erf, special.erfc, special.gammaln, special.digamma)],
        [each(unit) for each in (special.erfinv, jnp.arcsin, jnp.arccos, jnp.arctanh, jnp.tan)],
        [each(x) for each in (jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arctan, jnp.square, jnp.cbrt)],
        jnp.nextafter(x, unit),
    )


@program(((12,), -40, 40), ((12,), -3, 36))
def integers(a, b):
    return a // b, a % b, a << b, a >> b, jnp.gcd(a, b), a ** jnp.abs(b), jnp.bitwise_count(a)


@program((3, 4))
def bits(x):
    octets = lax.bitcast_convert_type(x, jnp.uint8)
    joined = lax.bitcast_convert_type(octets[..., :2], jnp.int16)
    return octets, joined, lax.reduce_precision(x, 3, 2), jnp.frexp(x), jnp.packbits(x > 0)


@program((4, 6))
def checkpointed(x):
    halved = lax.composite(lambda y: y / 2, "ours.halve")
    return gradients(jax.checkpoint(lambda y: jnp.sin(y).var()), x), halved(x)


@program((1, 4, 4, 2))
def resizing(x):
    return [jax.image.resize(x, (1, 7, 6, 2), how) for how in ("nearest", "bilinear")]


@program((4, 5))
def any_reducer(x):
    both = lambda a, b: (a[0] + b[0], jnp.maximum(a[1], b[1]))  # noqa: E731
    return lax.reduce((x, x), (0.0, -jnp.inf), both, (1,)), jnp.any(x > 1, 0), nn.logsumexp(x)


@program((5, 40))
def weights_within(x):
    rng = np.random.default_rng(1)
    w, mask = rng.standard_normal((40, 9), np.float32), rng.random((5, 40)) > 0.5
    return jnp.where(mask, x, 0) @ w + w.astype(jnp.bfloat16)[:5]


@program((4, 4))
def empty_tensors(x):
    nothing = x[:0]
    return jnp.concatenate([nothing, x]), nothing.sum(0), nothing.T @ nothing
