"""Any graph of jobs ends, and in a lawful order."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from stoker.base.clock import Clock
from stoker.engine.model.outcome import Done, Failed, Wait
from stoker.engine.run.scheduler import Edge, Job, Need, Scheduler
from stoker.sim.loop import VirtualLoop

SIZE = 7
NUMBERS = st.integers(0, SIZE - 1)


class Scripted(Job):
    def __init__(self, name, seconds, fails, clock):
        super().__init__(name)
        self.edges, self.seconds, self.fails, self.clock = [], seconds, fails, clock
        self.saw = None

    def prerequisites(self):
        return self.edges

    async def step(self):
        if self.saw is None:
            self.saw = {edge: edge.job.ending for edge in self.edges}
            return Wait("working", self.clock.now() + self.seconds)
        return Failed("as scripted") if self.fails else Done()


def play(edges, seconds, failing):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        clock = Clock(runner.get_loop().time)
        jobs = [Scripted(str(n), seconds[n], n in failing, clock) for n in range(SIZE)]
        scheduler = Scheduler(clock)
        for (later, earlier), need in edges.items():
            jobs[later].edges.append(Edge(jobs[earlier], need))
        for job in jobs:
            scheduler.add(job)
        runner.run(scheduler.run())
    return jobs


def graphs(pairs):
    return st.dictionaries(pairs, st.sampled_from(Need), max_size=12)


TIMES = st.lists(st.sampled_from([0, 1, 60]), min_size=SIZE, max_size=SIZE)


@given(graphs(st.tuples(NUMBERS, NUMBERS)), TIMES, st.sets(NUMBERS, max_size=2))
def test_even_with_cycles_every_job_ends_and_none_runs_before_what_must_succeed(
    edges, seconds, failing
):
    for job in play(edges, seconds, failing):
        assert job.ending is not None
        for edge, ending in (job.saw or {}).items():
            assert edge.need is not Need.SUCCESS or isinstance(ending, Done)


@given(graphs(st.tuples(NUMBERS, NUMBERS).filter(lambda p: p[0] > p[1])), TIMES, st.sets(NUMBERS))
def test_a_failure_stops_only_the_jobs_that_need_its_success(edges, seconds, failing):
    for job in play(edges, seconds, failing):
        needed = [edge.job.ending for edge in job.edges if edge.need is Need.SUCCESS]
        assert (job.saw is not None) == all(isinstance(ending, Done) for ending in needed)
        for edge, ending in (job.saw or {}).items():
            assert edge.need is Need.PREFERENCE or ending is not None
