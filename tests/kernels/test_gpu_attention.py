"""DIN's attention on a GPU against plain tensor code. Triton's interpreter stands in for one."""

import pytest
import torch

from reclick.networks.din import DINSettings, WeightedTokens


@pytest.mark.parametrize("softmax", [True, False])
@pytest.mark.parametrize(("width", "padding"), [(32, 0), (6, 700)])
@pytest.mark.parametrize("lengths", [[3, 0, 1, 150, 64], [0, 0]])
def test_values_and_gradients_equal_the_references(softmax, width, padding, lengths, triton_device):
    torch.manual_seed(0)
    attention = WeightedTokens(width, DINSettings(softmax=softmax)).to(triton_device)
    sizes, real = torch.tensor(lengths, device=triton_device), sum(lengths)
    query, tokens, slopes = (
        torch.randn(rows, width, device=triton_device, requires_grad=True)
        for rows in (len(lengths), real + padding, len(lengths))
    )
    offsets = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
    outputs = attention.on_gpu(query, tokens, offsets), attention(query, tokens[:real], sizes)
    wanted = [query, tokens, *attention.parameters()]
    found = [(each.values, torch.autograd.grad(each.values, wanted, slopes)) for each in outputs]
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-3)
