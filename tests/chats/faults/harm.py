"""The faults themselves."""

import json
import os
import resource
import signal
import time
import traceback


def flip(path, rng):
    """Most of a small store is zeros that nothing reads, so nine flips in ten avoid those."""
    data = bytearray(path.read_bytes())
    aimed, at = rng.random() < 0.9, rng.randrange(len(data))
    while aimed and not any(data[max(0, at - 3) : at + 4]):
        at = rng.randrange(len(data))
    data[at] ^= 1 << rng.randrange(8)
    path.write_bytes(data)


def cut(path, rng):
    os.truncate(path, rng.randrange(path.stat().st_size) * (rng.random() > 0.03))


def cpu_seconds(work):
    start = time.process_time()
    work(lambda said: None)
    return time.process_time() - start


def killed(work, after_cpu_seconds):
    """SIGPROF has no handler, so it ends the process wherever it is, as SIGKILL would."""
    return _in_child(work, lambda: signal.setitimer(signal.ITIMER_PROF, after_cpu_seconds + 1e-6))


def on_full_disk(work, room):
    """No file can be written past `room` bytes."""
    return _in_child(work, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))


def _in_child(work, set_up):
    """What `work` said before it ended."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        status = 0
        try:
            set_up()
            work(lambda said: os.write(writer, f"{json.dumps(said)}\n".encode()))
        except BaseException:  # noqa: BLE001  (the copy must never return into the caller)
            os.write(writer, f"{json.dumps(traceback.format_exc())}\n".encode())
            status = 1
        os._exit(status)
    os.close(writer)
    with os.fdopen(reader) as lines:
        said = [json.loads(line) for line in lines if line.endswith("\n")]
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGPROF), (status, said)
    return said
