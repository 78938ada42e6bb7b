"""What the option "log" prints for a graph."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import fx

from fusel.torch._partition import Region
from fusel.torch._program import Program
from fusel.torch._writes import write_in_place

MOST_PLACES = 4
INSIDE_PYTORCH = str(Path(torch.__file__).parent) + "/"


def describe(program: Program) -> str:
    lines, fused, left = [], 0, Counter[str]()
    for step in program.partition.steps:
        if isinstance(step, Region) and step in program.regions:
            *_, feeds, outputs, reused = program.regions[step]
            lines.append(f"  fusel: ({_listed(feeds)}) -> ({_listed([*outputs, *reused])})")
            lines.append(f"         {_listed(sorted(step.nodes))}{_places(sorted(step.nodes))}")
            fused += len(step.nodes)
        elif isinstance(step, fx.Node) and step in program.survey.left_out:
            operator: object = step.target
            reason = program.survey.left_out[step]
            if operator is write_in_place:
                operator, reason = step.args[2][0], "it writes in place"  # type: ignore[index]
            lines.append(f"  torch: {step} = {operator}: {reason}{_places([step])}")
            left[str(operator)] += 1
    summary = f"  in all: {_counted(fused, 'operator')} in {_counted(len(program.regions), 'region')}"
    kinds = _listed(f"{count} {operator}" for operator, count in left.most_common())
    return "\n".join([*lines, f"{summary}; left to PyTorch: {kinds or 'none'}"])


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _places(nodes: Iterable[fx.Node]) -> str:
    places = list(dict.fromkeys(filter(None, map(place_of, nodes))))
    more = ", ..." if len(places) > MOST_PLACES else ""
    return f"  [{_listed(places[:MOST_PLACES])}{more}]" if places else ""


def place_of(node: fx.Node) -> str | None:
    """The innermost line that is the user's. A backward node has that of its forward one."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
    frames = [frame for frame in frames if not frame[0].startswith(INSIDE_PYTORCH)] or frames
    return f"{Path(frames[-1][0]).name}:{frames[-1][1]}" if frames else None
