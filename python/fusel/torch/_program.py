"""An ATen graph made ready to run: its steps in order, with each region built."""

from torch import fx

from fusel import _native
from fusel._model import Options
from fusel.torch._movement import uninitialised
from fusel.torch._partition import Partition, Region
from fusel.torch._region import Feed, build_region
from fusel.torch._survey import Survey, parent_of, results_of
from fusel.torch._table import Kind, example
from fusel.torch._writes import restore_writes

BuiltRegion = tuple[_native.Region, list[Feed], list[fx.Node]]  # with its inputs and outputs


class Program:
    def __init__(self, module: fx.GraphModule, options: Options) -> None:
        self.module = module
        self.survey = Survey(module.graph)
        if restore_writes(module.graph, self.survey):
            self.survey = Survey(module.graph)
        self.partition = Partition(module.graph, self.survey)
        self.regions: dict[Region, BuiltRegion] = {}
        self.unfilled: dict[Region, list[fx.Node]] = {}  # results that are only allocated
        self._needed: set[fx.Node] = set()  # as real tensors
        for step in reversed(self.partition.steps):
            if isinstance(step, Region):
                self._build(step, options)
            else:
                self._need(*step.all_input_nodes)

    def _need(self, *nodes: Feed) -> None:
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if isinstance(node, fx.Node) and node not in self._needed:
                self._needed.add(node)
                if self.survey.kind(node) is Kind.VIEW:
                    pending += node.all_input_nodes

    def _build(self, region: Region, options: Options) -> None:
        made = (result for node in sorted(region.nodes) for result in results_of(node))
        outputs = [
            node
            for node in made
            if node in self._needed and node not in self.partition.kept_in and example(node) is not None
        ]
        self.unfilled[region] = [node for node in outputs if self._is_uninitialised(node)]
        outputs = [node for node in outputs if not self._is_uninitialised(node)]
        if outputs or any(self.survey.kind(node) is Kind.ASSIGN for node in region.nodes):
            call, feeds = build_region(region, outputs, self.survey, options)
            self.regions[region] = call, feeds, outputs
            self._need(*feeds)

    def _is_uninitialised(self, node: fx.Node) -> bool:
        return self.survey.translations[parent_of(node)].build is uninitialised
