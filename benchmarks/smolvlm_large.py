"""The same as `smolvlm`, with about 1,000 prompts on 200 images."""

from argparse import Namespace

from benchmarks.smolvlm import race


def run(options: Namespace) -> None:
    race(options, 8, seeds=list(range(7)), max_queries=112, max_support=170)
