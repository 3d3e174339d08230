"""`compare_methods` beside the released package."""

from benchmarks import jobs
from benchmarks.released import released_time
from benchmarks.timing import Row, cpu_time


def stability_arm(per_shuffle, many):
    with_it, without = (
        per_shuffle(jobs.shuffled_comparison, 150, arms, few=1, many=many) for arms in (["stability"], [])
    )
    return with_it - without


def rows():
    whole = (150, 650, {})
    yield Row(
        "Defaults, 150 × 650", cpu_time(jobs.comparison(*whole), 1), "released", released_time(jobs.comparison, *whole)
    )
    ours = jobs.per_shuffle(jobs.shuffled_comparison, 1500, [], few=0, many=49)
    theirs = jobs.released_per_shuffle(jobs.shuffled_comparison, 1500, [], few=1, many=2)
    yield Row("Per shuffle, 1500 × 650", ours, "released", theirs)
    ours, theirs = stability_arm(jobs.per_shuffle, 19), stability_arm(jobs.released_per_shuffle, 6)
    yield Row("The `stability` arm, per shuffle, 150 × 650", ours, "released", theirs)
