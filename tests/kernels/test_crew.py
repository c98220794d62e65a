import threading
from contextlib import closing

import pytest

from reclick.kernels.crew import Crew
from reclick.kernels.threads import free_threads, run_all

LONG = 30


class Held:
    """A job that runs until it is let go."""

    def __init__(self, then=lambda: None):
        self.begun, self.let_go, self.ended = (threading.Event() for _ in range(3))
        self.then = then

    def __call__(self):
        self.begun.set()
        self.let_go.wait(LONG)
        self.then()
        self.ended.set()


@pytest.mark.parametrize(("cores", "most_jobs"), [(2, 4), (4, 1)])
def test_a_job_waits_for_a_core_and_for_a_place(cores, most_jobs):
    first, second = Held(), Held()
    with closing(Crew(cores, most_jobs)) as crew:
        crew.queue(first)
        crew.queue(second)
        assert first.begun.wait(LONG)
        assert not second.begun.wait(0.05)
        assert free_threads() == cores - 1
        first.let_go.set()
        assert second.begun.wait(LONG)
        second.let_go.set()


def test_a_resting_leader_lends_its_core_to_the_tasks_of_a_job():
    meeting = threading.Barrier(2, timeout=LONG)
    job = Held(lambda: run_all([meeting.wait] * 2, 2))
    with closing(Crew(2, 4)) as crew:
        crew.queue(job)
        with crew.resting():
            job.let_go.set()
            assert job.ended.wait(LONG)


def test_the_leader_takes_its_own_tasks_while_no_core_is_spare():
    job, threads = Held(), set()
    with closing(Crew(2, 4)) as crew:
        crew.queue(job)
        run_all([lambda: threads.add(threading.get_ident())] * 9, 2)
        with pytest.raises(ZeroDivisionError):
            run_all([lambda: 1, lambda: 1 / 0], 2)
        job.let_go.set()
    assert threads == {threading.get_ident()}


def test_closing_waits_for_a_job_that_runs_and_drops_the_others():
    done, first, second = [], Held(lambda: run_all([lambda: done.append(1)] * 3, 2)), Held()
    crew = Crew(2, 4)
    crew.queue(first)
    crew.queue(second)
    threading.Timer(0.05, first.let_go.set).start()
    crew.close()
    assert (len(done), first.ended.is_set(), second.begun.is_set()) == (3, True, False)
