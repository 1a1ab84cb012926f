"""A comparison as a job for the worker. Importing this does not import MLX."""

from typing import TYPE_CHECKING

from app.bench.plan import Plan
from app.engine.jobs import Report, Task

if TYPE_CHECKING:
    from app.engine.scheduler import Scheduler


def comparison_task(plan: Plan) -> Task:
    """Ends in `Done` with a `Comparison`."""

    def run(scheduler: "Scheduler", report: Report) -> object:
        from app.bench.compare import compare

        return compare(plan, scheduler, report)

    return Task(run)
