"""Run a command, then add its status, CPU time and peak memory to standard error. Arguments: SECONDS COMMAND…

A child's peak memory starts at its parent's, so the parent has to be as small as this one.
"""

import os
import resource
import sys

if __name__ == "__main__":
    seconds, *command = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    print(f"\n{os.waitstatus_to_exitcode(status)} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}", file=sys.stderr)
