import os

import pytest

from app.engine.cpu.threads import thread_count

GROUPS = "sys/fs/cgroup"
VERSION_2 = {"proc/self/cgroup": "0::/user/app\n"}
VERSION_1 = {"proc/self/cgroup": "5:memory:/a\n4:cpu,cpuacct:/docker/1\n"}
SIBLINGS = {
    f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}"
    for cpu in range(8)
}


@pytest.mark.parametrize(
    ("cpus", "files", "threads"),
    [
        (range(8), {}, 8),
        (range(200), {}, 16),
        (range(8), SIBLINGS, 4),
        ({0, 4, 5}, SIBLINGS, 2),
        (range(8), {**VERSION_2, f"{GROUPS}/user/app/cpu.max": "max 100000"}, 8),
        (range(8), {**VERSION_2, f"{GROUPS}/user/cpu.max": "350000 100000"}, 3),
        (range(8), {**VERSION_2, f"{GROUPS}/cpu.max": "50000 100000"}, 1),
        *(
            (
                range(8),
                {
                    **VERSION_1,
                    f"{GROUPS}/cpu,cpuacct/cpu.cfs_quota_us": quota,
                    f"{GROUPS}/cpu,cpuacct/cpu.cfs_period_us": "100000",
                },
                threads,
            )
            for quota, threads in [("200000", 2), ("-1", 8)]
        ),
    ],
)
def test_threads_follow_affinity_cores_and_quota(cpus, files, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(cpus))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert thread_count(tmp_path) == threads
