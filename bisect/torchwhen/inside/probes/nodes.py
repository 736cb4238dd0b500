"""Hook the autograd nodes that one call made, so that backward can be traced to that call."""

import collections
import functools
import sys
from typing import Any, Callable, Dict, List, Tuple

_MOST_NODES = 5000  # of one call

Entering = Callable[[int, Any], None]  # which result the gradient is of (or -1), and the gradient
Leaving = Callable[[List[Tuple[int, Any]]], None]  # gradients, each with its input's position


def borders(inputs: List[Any]) -> Dict[Any, int]:
    """Before the call: where its graph will end, each with the position of the input there."""
    found: Dict[Any, int] = {}
    for position, tensor in enumerate(inputs):
        if tensor.requires_grad:
            found.setdefault(_border(tensor), position)
            if tensor._base is not None:  # writing into a view continues the graph of its base
                found.setdefault(_border(tensor._base), -1)
    return found


def _border(tensor: Any) -> Any:
    node = tensor.grad_fn
    return id(tensor) if node is None else node


def hook(results: List[Any], ends: Dict[Any, int], entering: Entering, leaving: Leaving) -> None:
    """The hooks hold no node and no tensor, so the graph is freed as it would be without them."""
    firsts = [(each.grad_fn, each.output_nr) for each in results]
    due = [node for node, _ in firsts if node is not None and node not in ends]
    edges: Dict[Any, List[Tuple[int, int]]] = {}
    while due and len(edges) < _MOST_NODES:
        node = due.pop()
        if node in edges:
            continue
        edges[node] = []
        for slot, (following, _) in enumerate(node.next_functions):
            is_leaf = type(following).__name__ == "AccumulateGrad"
            border = id(following.variable) if is_leaf else following
            if border in ends:
                edges[node].append((slot, ends[border]))
            elif following is not None and not is_leaf:
                due.append(following)
    # Where several paths reach an input, releases may share its gradient out differently.
    paths = collections.Counter(position for each in edges.values() for _, position in each)
    for node, reached in edges.items():
        whole = [(slot, at) for slot, at in reached if at >= 0 and paths[at] == 1]
        result = firsts.index((node, 0)) if (node, 0) in firsts else -1
        _hook_before(node, functools.partial(entering, result))
        node.register_hook(functools.partial(_leave, leaving, whole))


def _leave(leaving: Leaving, edges: List[Tuple[int, int]], gradients: Any, _: Any) -> None:
    leaving([(at, gradients[slot]) for slot, at in edges if gradients[slot] is not None])


def _hook_before(node: Any, callback: Callable[[Any], None]) -> None:
    if hasattr(node, "register_prehook"):
        node.register_prehook(lambda gradients: callback(gradients[0]))
    else:  # before 1.13, a node only takes the hooks of a tensor
        carrier = sys.modules["torch"].Tensor()
        carrier._backward_hooks = collections.OrderedDict({0: callback})
        node._register_hook_dict(carrier)
