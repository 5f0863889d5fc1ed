"""Reference graphs: reading them, and what a model needs to build them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.benchmarks.climateviz.library import Library
from lm_eval_claimtasks.benchmarks.climateviz.prompts import graph_prompt
from lm_eval_claimtasks.benchmarks.climateviz.rows import Chart
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.disk import read_json, write_atomically
from lm_eval_claimtasks.scoring.thinking import drop_thinking
from lm_eval_claimtasks.scoring.triplets.parsing import Triplet, graph_triplets, reply_graph

# Few enough that the reply fits the token limit, whatever the chart.
_FACTS_PER_REQUEST = 12


@dataclass(frozen=True)
class Graph:
    triplets: tuple[Triplet, ...]
    labelled_by: str | None
    """The model that made it, if the file says."""

    @classmethod
    def read(cls, path: Path) -> "Graph":
        content = read_json(path)
        if not (triplets := graph_triplets(content)):
            raise ClaimTasksError(f"{path}: no fact with a subject, a relation and a value")
        origin = content.get("provenance") if isinstance(content, dict) else None
        model = origin.get("model") if isinstance(origin, dict) else None
        return cls(triplets, str(model) if model else None)


@dataclass(frozen=True)
class GraphJob:
    chart: Chart
    path: Path
    prompts: Sequence[str]
    splits: Sequence[str]

    def save(self, replies: Sequence[str], model: str) -> bool:
        """Write the graph if every reply is whole and readable. Half a graph would lower scores."""
        graphs = [reply_graph(reply) for reply in replies]
        if any(map(_is_cut_off, replies)) or not all(map(graph_triplets, graphs)):
            return False
        parts = [graph["facts"] for graph in graphs if graph]
        content = {
            "title": self.chart.caption,
            "type": self.chart.type,
            "source": self.chart.source,
            "provenance": {"labels": "model-labelled", "model": model, "splits": self.splits},
            "facts": [fact for part in parts if isinstance(part, list) for fact in part],
        }
        write_atomically(self.path, json.dumps(content, indent=1))
        return True


def pending_graphs(library: Library) -> list[GraphJob]:
    charts = [chart for chart in library.evaluated_charts() if chart not in library.graph_files]
    facts: dict[Chart, dict[str, None]] = defaultdict(dict)
    for chart, fact in library.local_facts():
        if fact:
            facts[chart][fact] = None
    refuse(
        (f"chart {c.id}" for c in charts if not (facts[c] and library.names.file_stem(c))),
        "Charts with no `fact` sentence, or with no id or caption of their own",
        "Graphs are built from the `fact` column of the ClimateViz files.",
    )
    jobs, splits = [], library.local_splits()
    for chart in charts:
        sentences = list(facts[chart])
        prompts = [
            graph_prompt(chart, sentences[start : start + _FACTS_PER_REQUEST])
            for start in range(0, len(sentences), _FACTS_PER_REQUEST)
        ]
        path = library.graphs_folder / f"{library.names.file_stem(chart)}.json"
        jobs.append(GraphJob(chart, path, prompts, splits))
    return jobs


def _is_cut_off(reply: str) -> bool:
    answer = drop_thinking(reply)
    return answer.count("{") > answer.count("}")
