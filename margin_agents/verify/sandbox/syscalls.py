"""The seccomp filter that covers what Landlock doesn't. A call that isn't listed here doesn't exist.

Left out on purpose: sockets and io_uring, ptrace, mounts and namespaces, keyrings, System V IPC, memory
files (they escape the memory limit), and setsid and setpgid (so that killing the group kills all).
"""

import errno
import socket
import tempfile
import termios
from functools import cache

from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, Arch, Arg, SyscallFilter, resolve_syscall

_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile copy_file_range
    open openat creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock fsync fdatasync fadvise64
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask truncate ftruncate mkdir mkdirat rmdir mknod mknodat
    rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat
    brk mmap munmap mremap mprotect madvise msync mbind get_mempolicy membarrier
    clone clone3 fork vfork execve execveat exit exit_group wait4 waitid arch_prctl prctl rseq
    futex set_robust_list set_tid_address sched_yield sched_getaffinity sched_getparam sched_getscheduler
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigpending rt_sigtimedwait sigaltstack
    restart_syscall pause alarm getitimer setitimer timer_create timer_settime timer_delete
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    capget
    getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgrp getpgid getsid
    getrlimit setrlimit getrusage getpriority getcpu getrandom sysinfo uname
    sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt setsockopt
"""
_REQUESTS = (termios.TCGETS, termios.TIOCGWINSZ, termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO)


@cache
def syscall_filter(*, signals: bool) -> bytes:
    """Give the filter as BPF. Allow `signals` only where Landlock keeps them inside the sandbox."""
    rules = SyscallFilter(ERRNO(errno.ENOSYS))

    def add(action: int, names: str, *conditions: Arg) -> None:
        for name in names.split():
            if resolve_syscall(Arch.NATIVE, name) >= 0:  # not every architecture has every call
                rules.add_rule(action, name, *conditions)

    refuse, pretend = ERRNO(errno.EPERM), ERRNO(0)
    add(ALLOW, _ALLOWED)
    add(ALLOW if signals else refuse, "kill tkill tgkill")
    add(ALLOW, "prlimit64", Arg(0, EQ, 0))
    for request in _REQUESTS:
        add(ALLOW, "ioctl", Arg(1, EQ, request))
    # asyncio needs a pair of sockets. One for datagrams could be aimed at another address.
    add(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM))
    add(refuse, "socket setsid setpgid")
    # Landlock would let these change any file. They do nothing, and succeed so that shutil.copy2 works.
    add(pretend, "chmod fchmod fchmodat listxattr llistxattr flistxattr")
    add(pretend, "utimensat", Arg(2, NE, 0))
    return _exported(rules)


@cache
def hidden_memory_filter() -> bytes:
    """Forbid memory that belongs to no process, which is all that bubblewrap leaves open."""
    rules = SyscallFilter(ALLOW)
    for name in ("memfd_create", "memfd_secret", "shmget", "msgget", "mount", "fsopen"):
        if resolve_syscall(Arch.NATIVE, name) >= 0:
            rules.add_rule(ERRNO(errno.ENOSYS), name)
    return _exported(rules)


def _exported(rules: SyscallFilter) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
