"""`claimtasks cost`."""

import math
from typing import Annotated

from typer import BadParameter, Option

from lm_eval_claimtasks.cli.arguments import AsJson, LoggedRun, OnlyTasks, split_names
from lm_eval_claimtasks.cli.printing import print_json

_CACHED = "Per million prompt tokens read from the provider's cache. Default: the input price."
_WRITTEN = "Per million prompt tokens written to that cache. Default: 1.25 times the input price."


def _price(given: str) -> float:
    if not 0 <= (price := float(given)) < math.inf:
        raise BadParameter("give a number of 0 or more")
    return price


def cost(
    run: LoggedRun,
    input_price: Annotated[float, Option(parser=_price, help="Per million prompt tokens.")],
    output_price: Annotated[float, Option(parser=_price, help="Per million completion tokens.")],
    cached_price: Annotated[float | None, Option(parser=_price, help=_CACHED)] = None,
    cache_write_price: Annotated[float | None, Option(parser=_price, help=_WRITTEN)] = None,
    task: OnlyTasks = None,
    as_json: AsJson = False,
) -> None:
    """What a pilot's tokens cost, and what the whole split will."""
    from lm_eval_claimtasks.analysis.cost import Prices
    from lm_eval_claimtasks.analysis.cost import cost as cost_of
    from lm_eval_claimtasks.analysis.reading.sources import Selection, read_one
    from lm_eval_claimtasks.analysis.rendering.cost_table import cost_remarks, cost_table

    prices = Prices(input_price, output_price, cached_price, cache_write_price)
    by_task = read_one(run, Selection(tasks=split_names(task)))
    costs = [cost_of(each, prices) for each in by_task.values()]
    if as_json:
        print_json({each.run.spec.name: each.as_json() for each in costs}, cost_remarks(costs))
    else:
        cost_table(costs).show()
