"""open_flamingo with its perceiver cut like every other part; the package itself fixes that depth."""

import os

from open_flamingo.src import flamingo, helpers

from mmices.backends.engines import original

flamingo.PerceiverResampler = lambda dim: helpers.PerceiverResampler(dim=dim, depth=int(os.environ["PERCEIVER_DEPTH"]))
original.serve()
