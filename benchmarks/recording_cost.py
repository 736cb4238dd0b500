"""What it costs `explain` to record every call of a pretrained transformer as it generates.

python benchmarks/recording_cost.py [RELEASE] [TOKENS ...]
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from torchwhen.cases.making import make_case
from torchwhen.common.text import size
from torchwhen.inside.probes.marks import SKETCH
from torchwhen.model.job import Probe
from torchwhen.model.options import read_options
from torchwhen.progress import Progress
from torchwhen.workflows.session import open_session

SCRIPT = """
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
for start in range({tokens} // 100):
    prompt = torch.tensor([[464 + start]])
    print(model.generate(prompt, min_new_tokens=100, max_new_tokens=100, pad_token_id=0).sum())
"""


def timed(session, release, tokens, probe=None):
    case = make_case(SCRIPT.format(tokens=tokens), "generate", "generate.py", None)
    job = replace(session.jobs.job(case, "cpu"), probe=probe, watched=False)
    started = time.perf_counter()
    run = session.lab.executor.run(job, release)
    assert run.attempt.outcome == "pass", run.attempt.stderr
    return time.perf_counter() - started, run


def main():
    with open_session(read_options({"timeout": 900}), Progress()) as session:
        release = session.catalogs.of().find(sys.argv[1] if sys.argv[1:] else "latest")
        timed(session, release, 0)  # downloads what is not cached
        for tokens in map(int, sys.argv[2:] or (200, 6000)):
            plain_seconds, plain = timed(session, release, tokens)
            with tempfile.TemporaryDirectory() as name:
                Path(name, "order.json").write_text(json.dumps({"watcher": "sketch"}))
                seconds, run = timed(session, release, tokens, Probe("watching", Path(name)))
                data = b"".join(path.read_bytes() for path in Path(name).glob("*/sketches"))
            recorded = sum(bool(site) for site, *_ in SKETCH.iter_unpack(data))
            print(
                f"{tokens} tokens, {recorded} results recorded: {seconds:.0f} s against"
                f" {plain_seconds:.0f} s, {seconds / plain_seconds:.2f}x; a peak of"
                f" {size(run.peak_bytes)} against {size(plain.peak_bytes)}; the same output:"
                f" {run.attempt.stdout == plain.attempt.stdout}",
                flush=True,
            )


if __name__ == "__main__":
    main()
