"""How often `explain` finds the call and a reproducer, for cases that are buried in a program.

    python benchmarks/buried_causes.py [CASE ...]

Each shipped case goes into the middle of over 100 lines that make other calls to torch. The calls
that count as right are model-labelled, from the cases' own text.
"""

import ast
import sys
import tempfile
import time
from pathlib import Path

import torchwhen
from torchwhen.common import shipped

# The good release, the bad one, and the end of the name of each call that is right.
ANSWERS = {
    "crash_cat_into_own_input": ("1.5.0", "1.4.0", ".cat"),
    "crash_embedding_bag_last_offset": ("2.0.0", "1.13.1", ".embedding_bag"),
    "crash_fmod_int_zero": ("1.6.0", "1.5.1", ".fmod"),
    "crash_generator_bad_device": ("1.5.1", "1.6.0", ".Generator"),
    "crash_index_copy_rank": ("1.2.0", "1.1.0", ".index_copy_"),
    "crash_sort_int_extremes": ("2.0.1", "2.1.0", ".sort"),
    "crash_unique_dim_nan": ("1.9.1", "1.10.0", ".unique"),
    "deep_graph": ("2.13.0", "2.12.1", ".__setitem__"),
    "error_cyclic_lr_pickle": ("1.12.1", "1.13.0", ".CyclicLR", ".state_dict"),
    "error_encoder_no_bias_eval": ("2.3.0", "2.2.2", ".TransformerEncoderLayer"),
    "error_iterated_rows_after_update": ("1.6.0", "1.7.0", ".pow", ".__iter__"),
    "error_poisson_zero_rate": ("1.7.1", "1.8.0", ".Poisson"),
    "hang_von_mises_flat": ("2.2.0", "2.1.2", ".VonMises.sample"),
    "wrong_argmax_unit_dim": ("1.6.0", "1.5.1", ".argmax"),
    "wrong_attention_window_nan": ("2.2.2", "2.3.0", ".scaled_dot_product_attention"),
    "wrong_bf16_matmul_sum": ("2.1.0", "2.0.1", ".mm"),
    "wrong_conv_channels_last_gray": ("1.11.0", "1.12.0", ".conv2d"),
    "wrong_norm_long_vector": ("1.12.0", "1.11.0", ".norm"),
    "perf_byte_to_float_copy": ("1.9.1", "1.10.0", ".copy_"),
    "perf_linear_transposed_batch": ("2.0.1", "2.1.0", ".matmul"),
    "perf_norm_pairs": ("1.12.0", "1.11.0", ".norm"),
    "mem_matmul_expands_matrix": ("1.2.0", "1.1.0", ".matmul"),
    "mem_tensor_from_numpy_scalars": ("1.3.0", "1.2.0", ".tensor"),
}
OTHER_WORK = """
width{n} = 6 + {n}
layer{n} = torch.nn.Sequential(torch.nn.Linear(5, width{n}), torch.nn.Tanh())
steps{n} = torch.optim.SGD(layer{n}.parameters(), lr=0.1)
batch{n} = torch.randn(12, 5)
for _ in range(3):
    hidden{n} = layer{n}(batch{n} / batch{n}.std())
    scores{n} = torch.softmax(hidden{n} @ hidden{n}.t(), 1)
    loss{n} = (scores{n} - 0.1).abs().mean() + torch.cat([hidden{n}, batch{n}], 1).pow(2).mean()
    steps{n}.zero_grad()
    loss{n}.backward()
    steps{n}.step()
print(hidden{n}.detach().sort(1)[0].norm().item() > 0)
"""


def buried(name):
    source = next(shipped.CASES.rglob(f"{name}.py")).read_text()
    metadata = "".join(line for line in source.splitlines(True) if line.startswith("#"))
    before, after = (
        "".join(OTHER_WORK.format(n=n) for n in part) for part in (range(6), (6, 7, 8))
    )
    code = ast.unparse(ast.Module(ast.parse(source).body[1:], []))
    return f"{metadata}import torch\ntorch.manual_seed(1)\n{before}\n{code}\n{after}"


def trial(name, folder):
    good, bad, *right = ANSWERS[name]
    (script := folder / f"{name}.py").write_text(buried(name))
    torchwhen.bisect(script, good=good, bad=bad)
    started = time.perf_counter()
    verdict = torchwhen.explain(script, good=good, bad=bad)
    seconds = time.perf_counter() - started
    if not verdict.changes:
        print(f"{name}: no change to explain: {verdict.summary}", flush=True)
        return None
    cause = verdict.changes[0].cause
    call = "none" if not cause.call else "right" if cause.call.endswith(tuple(right)) else "wrong"
    lines = len([line for line in (cause.reproducer or "").splitlines() if line.strip()])
    print(
        f"{name}: {call} call ({cause.call}), {lines} lines, {seconds:.0f} s",
        *cause.notes,
        flush=True,
    )
    return call, 0 < lines <= 20


def main():
    with tempfile.TemporaryDirectory() as folder:
        results = list(
            filter(None, (trial(name, Path(folder)) for name in sys.argv[1:] or ANSWERS))
        )
    calls, short = zip(*results, strict=True)
    print(
        f"Of {len(results)}: {calls.count('right')} right calls, {calls.count('wrong')} wrong,"
        f" and {sum(short)} reproducers of at most 20 lines."
    )


if __name__ == "__main__":
    main()
