"""An ATen graph made ready to run: its steps in order, with each region built."""

from collections.abc import Mapping

from torch import Tensor, fx

from fusel._source import Options
from fusel.torch._movement import uninitialised
from fusel.torch._partition import Partition, Region
from fusel.torch._region import BuiltRegion, Feed, RegionDraft
from fusel.torch._reuse import Reuse
from fusel.torch._survey import SAVED_IN_ANY_LAYOUT, Survey, parent_of, results_of
from fusel.torch._table import Kind, example
from fusel.torch._writes import restore_writes


class Program:
    def __init__(self, module: fx.GraphModule, options: Options, constants: Mapping[fx.Node, Tensor]) -> None:
        """`constants` has the values of the inputs that are frozen."""
        self.module = module
        self.survey = Survey(module.graph)
        if restore_writes(module.graph, self.survey):
            self.survey = Survey(module.graph)
        self.partition = Partition(module.graph, self.survey)
        drafts: dict[Region, RegionDraft] = {}
        self.unfilled: dict[Region, list[fx.Node]] = {}  # results that are only allocated
        self._needed: set[fx.Node] = set()  # as real tensors
        for step in reversed(self.partition.steps):
            if isinstance(step, fx.Node):
                self._need(*step.all_input_nodes)
            elif draft := self._draft(step, constants):
                drafts[step] = draft
                self._need(*draft.feeds)
        self.channels_last = set(filter(self._is_hidden, self.survey.images))
        reuse = Reuse(self.survey, self.channels_last, self.partition.kept_in)
        self.regions: dict[Region, BuiltRegion] = {
            region: draft.build(options, reuse.choose(region, list(draft.feeds), list(draft.outputs)))
            for region, draft in reversed(drafts.items())
        }

    def _is_hidden(self, node: fx.Node) -> bool:
        """Whether only regions read it."""
        return all(
            self.survey.kind(reader) or (reader.op == "output" and node.meta.get(SAVED_IN_ANY_LAYOUT))
            for reader in self.survey.readers[node]
        ) and not any(x in self._needed and self.survey.kind(x) is Kind.VIEW for x in node.users)

    def _need(self, *nodes: Feed) -> None:
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if isinstance(node, fx.Node) and node not in self._needed:
                self._needed.add(node)
                if self.survey.kind(node) is Kind.VIEW:
                    pending += node.all_input_nodes

    def _draft(self, region: Region, constants: Mapping[fx.Node, Tensor]) -> RegionDraft | None:
        made = (result for node in sorted(region.nodes) for result in results_of(node))
        outputs = [
            node
            for node in made
            if node in self._needed and node not in self.partition.kept_in and example(node) is not None
        ]
        self.unfilled[region] = [node for node in outputs if self._is_uninitialised(node)]
        outputs = [node for node in outputs if not self._is_uninitialised(node)]
        if outputs or any(self.survey.kind(node) is Kind.ASSIGN for node in region.nodes):
            return RegionDraft(region, outputs, self.survey, constants)
        return None

    def _is_uninitialised(self, node: fx.Node) -> bool:
        return self.survey.translations[parent_of(node)].build is uninitialised
