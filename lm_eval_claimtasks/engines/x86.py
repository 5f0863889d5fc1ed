"""Matrix products on x86 processors, by the fastest kernel for their shape and type."""

import warnings
from collections.abc import Callable

import torch
from torch.nn import functional

from lm_eval_claimtasks.engines.adapters import onednn

# Below this many rows a product costs what it takes to read the weights.
_FEW_ROWS = 24
# oneDNN repacks its second operand, so for these numbers of rows the weights had better go first.
_ROWS_FOR_WEIGHTS_FIRST = range(12, 65)
# As many as a decode step gives the experts. A call for each would cost more than its arithmetic.
_FEW_GROUPED_ROWS = 256
# oneDNN plans anew for each number of rows, which only a large matrix repays.
_LARGE_MATRIX = 2**19


def is_slow(dtype: torch.dtype) -> bool:
    """Whether this is an x86 processor on which torch's default kernels for the type are slow."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (on_x86 and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return False
    if dtype in (torch.bfloat16, torch.float16):
        return not onednn.has_native_support(dtype)
    return dtype == torch.float32


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    rows = inputs.numel() // weight.shape[1]
    if rows < _FEW_ROWS and inputs.dtype != torch.float32:
        # Widening the weights would cost more than it saves.
        return functional.linear(inputs, weight, bias)
    product: Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        is_narrowing = len(weight) <= weight.shape[1]  # A wide output is slow to transpose back.
        product, weights_first = onednn.linear, is_narrowing and rows in _ROWS_FOR_WEIGHTS_FIRST
    else:  # With the weights first, MKL too reads them once and does not repack them.
        product, weights_first = functional.linear, rows < _FEW_ROWS
    wide_inputs, wide_weight, wide_bias = in_float32(inputs, weight, bias)
    if not weights_first:
        return product(wide_inputs, wide_weight, wide_bias).to(inputs.dtype)
    columns = product(wide_weight, wide_inputs.reshape(rows, weight.shape[1]).contiguous(), None)
    outputs = columns.T.contiguous().view(*inputs.shape[:-1], len(weight))
    return (outputs if wide_bias is None else outputs + wide_bias).to(inputs.dtype)


def grouped_linear(
    inputs: torch.Tensor, weights: torch.Tensor, groups: torch.Tensor
) -> torch.Tensor:
    """Row i of `inputs` is multiplied by `weights[groups[i]]`. `groups` is sorted."""
    is_float32 = inputs.dtype == torch.float32
    if is_float32 and len(inputs) <= _FEW_GROUPED_ROWS and weights.is_contiguous():
        return _sampled_product(inputs, weights, groups)
    product = functional.linear if is_float32 and weights[0].numel() < _LARGE_MATRIX else linear
    used, counts = torch.unique_consecutive(groups, return_counts=True)
    by_group = zip(used.tolist(), torch.split(inputs, counts.tolist()), strict=True)
    return torch.cat([product(rows, weights[group], None) for group, rows in by_group])


def _sampled_product(
    inputs: torch.Tensor, weights: torch.Tensor, groups: torch.Tensor
) -> torch.Tensor:
    """One call for all groups: only the wanted entries of the product with all their weights."""
    rows, width = len(inputs), weights.shape[1]
    all_weights = weights.flatten(0, 1)
    row_starts = torch.arange(rows + 1) * width
    columns = (groups[:, None] * width + torch.arange(width)).flatten()
    with warnings.catch_warnings(action="ignore"):  # torch says that sparse tensors are in beta.
        wanted = torch.sparse_csr_tensor(
            row_starts, columns, inputs.new_zeros(len(columns)), (rows, len(all_weights))
        )
    products: torch.Tensor = torch.sparse.sampled_addmm(wanted, inputs, all_weights.T).values()
    return products.view(rows, width)


def in_float32(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """A 16-bit product is summed in float32 anyway, but slowly where the processor lacks it."""
    return inputs.float(), weight.float(), None if bias is None else bias.float()
