"""A CronJob with `concurrencyPolicy: Forbid`, whose history limit covers the scenario's `keep_finished`."""

from collections import deque

from report.simulator.api import owner
from report.simulator.clock import MINUTE, Process
from report.simulator.ledger import Holding
from report.simulator.pods import Pod, Template, container
from report.simulator.scenario import CronJob
from report.simulator.world import World

_DEFAULT_HISTORY_LIMIT = 3
_FAILURE_RATE = 0.02


def run_cron_job(world: World, spec: CronJob) -> Process:
    clock, dice = world.clock, world.dice_for(spec.namespace, spec.name)
    holding = Holding(spec.namespace, spec.name, spec.millis, spec.mib, 0)
    containers = [container(spec.name, spec.name, spec.millis, spec.mib)]
    template = Template(holding, "batch", containers, restart_policy="Never", busy=0.8)
    limit = max(_DEFAULT_HISTORY_LIMIT, world.scenario.keep_finished // spec.every + 2)
    history: deque[list[Pod]] = deque()
    while True:
        yield clock.until_slot(spec.every, spec.offset)
        job, uid = f"{spec.name}-{clock.now // MINUTE}", dice.uid()
        labels = {"job-name": job, "controller-uid": uid}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        owners = [owner("batch/v1", "Job", job, uid)]
        history.append([])
        while True:
            pod = world.create(template, f"{job}-{dice.suffix()}", labels, owners)
            history[-1].append(pod)
            yield pod.when_running
            failed = dice.chance(_FAILURE_RATE)
            yield dice.between(1, spec.seconds[0]) if failed else dice.between(*spec.seconds)
            world.finish(pod, int(failed))
            if not failed:
                break
            yield 10  # The Job controller's first back-off.
        if len(history) > limit:
            for pod in history.popleft():
                world.delete(pod)
