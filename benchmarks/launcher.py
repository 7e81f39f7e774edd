"""Run a command and print its cost. Linux counts a parent's memory in the peak of its child, so
the parent must be as small as this. The first argument is the most seconds to wait."""

import json
import resource
import subprocess
import sys
import time

start, finished = time.perf_counter(), True
try:
    subprocess.run(sys.argv[2:], stdout=sys.stderr, timeout=float(sys.argv[1]), check=True)
except subprocess.TimeoutExpired:
    finished = False
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps([time.perf_counter() - start, megabytes, finished]))
