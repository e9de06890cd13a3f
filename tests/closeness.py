"""The tolerance for one fp32 formula computed in two orders."""

from functools import partial

import torch

assert_close = partial(torch.testing.assert_close, atol=2e-5, rtol=1e-4)
