"""The first code in a sandboxed process: read the job, give up privileges, run it and report.

Every check pays for what is imported here, hence marshal and no json.
"""

import marshal
import os
import resource
import sys


def lower_limits(limits: "dict[str, int]") -> None:
    for name, value in limits.items():
        limit = getattr(resource, name)
        hard = resource.getrlimit(limit)[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(limit, (value, value))


def confine(ruleset: int, syscall_filter: bytes) -> None:
    """Enforce the Landlock ruleset and the seccomp filter that the parent built."""
    from ctypes import CDLL, addressof, c_long, c_uint32, create_string_buffer, get_errno, sizeof

    libc = CDLL(None, use_errno=True)

    def call(function: str, *arguments: int) -> None:
        if getattr(libc, function)(*map(c_long, arguments)):
            raise OSError(get_errno(), f"{function}({arguments[0]}): {os.strerror(get_errno())}")

    if len(os.listdir("/proc/self/task")) > 1:  # noqa: PTH208
        raise RuntimeError("the interpreter started a thread, which would stay unconfined")
    version, no_capabilities = (c_uint32 * 2)(0x20080522), (c_uint32 * 6)()
    instructions = create_string_buffer(syscall_filter, len(syscall_filter))
    length = len(syscall_filter) // 8 << (8 * sizeof(c_long) - 16 if sys.byteorder == "big" else 0)
    program = (c_long * 2)(length, addressof(instructions))
    call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    call("capset", addressof(version), addressof(no_capabilities))
    call("syscall", 446, ruleset, 0)  # landlock_restrict_self
    call("prctl", 22, 2, addressof(program), 0, 0)  # PR_SET_SECCOMP, SECCOMP_MODE_FILTER
    os.close(ruleset)


def main() -> None:
    job = marshal.loads(sys.stdin.buffer.read())
    channel, token, write, first_process = job["channel"], job.pop("token"), os.write, os.getpid()

    def report(event: str, value: object = None) -> None:
        line = f"\n{token}{(event, value)!a}\n".encode()
        while line:
            line = line[write(channel, line) :]

    # From here on, the user's modules may have any name.
    runner = __import__(job["runner"])
    del sys.modules[job["runner"]]
    lower_limits(job["limits"])
    if "landlock" in job:
        confine(*job["landlock"])
    sys.path[:] = job["path"]
    os.environ["PYTHONPATH"] = os.pathsep.join(job["child_path"])

    report("started")
    result = runner.run(job)
    if os.getpid() == first_process:
        report("finished", result)


if __name__ == "__main__":
    main()
