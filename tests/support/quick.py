"""`pytest --quick` runs the tests that need no process and no socket, and that are not marked `slow`.

Nobody has to keep a list of those that need one. Python reports each attempt to start a process or to use
a socket, so the attempt is refused, and the test that made it is skipped.
"""

import errno
import socket
import sys
import threading

import pytest

from tests.support.machine import NEED_EVENT

REASON = "--quick allows no process and no socket"
EVENTS = {"os.fork", "os.posix_spawn", "os.system", "subprocess.Popen", "socket.connect", NEED_EVENT}


class Quick:
    def __init__(self):
        self._is_running = self._has_refused = False
        self._aftermath = []
        """These errors followed a refusal. A shared fixture raises its own again for each later test."""
        sys.addaudithook(self._refuse)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self):
        self._is_running, self._has_refused = True, False
        return (yield from self._skipping_if_refused())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        return (yield from self._skipping_if_refused())

    def pytest_runtest_logfinish(self):
        self._is_running = False

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip("--quick leaves out the slow tests"))

    def _refuse(self, event, arguments):
        # When urllib3 is imported, it binds a socket only to see whether IPv6 works.
        is_outside = event in EVENTS or (event == "socket.bind" and arguments[0].family != socket.AF_INET6)
        if is_outside and self._is_running:
            self._has_refused = True
            if threading.current_thread() is threading.main_thread():
                pytest.skip(REASON)
            raise PermissionError(errno.EPERM, REASON)

    def _skipping_if_refused(self):
        """The product may catch a refusal, and then neither a pass nor a failure means anything."""
        try:
            return (yield)
        except Exception as error:
            if self._has_refused or error in self._aftermath:
                self._aftermath.append(error)
                self._has_refused = True
            raise
        finally:
            if self._has_refused:
                pytest.skip(REASON)
