"""Run the command in the arguments, drop its output, and print what it used as JSON.

The kernel starts a process's peak memory at that of its parent. So commands are started from
this small process, and not from a benchmark that may have held a large model.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    reading, writing = os.pipe()
    to_pipe = (os.POSIX_SPAWN_DUP2, writing, 1)
    start = time.perf_counter()
    child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[to_pipe])
    os.close(writing)
    os.read(reading, 1)
    first_output = time.perf_counter() - start
    while os.read(reading, 2**16):
        pass
    _, status, usage = os.wait4(child, 0)
    report = {
        "code": os.waitstatus_to_exitcode(status),
        "seconds": time.perf_counter() - start,
        "first_output_seconds": first_output,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "largest_process_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    }
    print(json.dumps(report))
