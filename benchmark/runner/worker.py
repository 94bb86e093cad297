"""The main loop of a worker process."""

import os
import pickle
import signal
import traceback

from tehbench.core.errors import (
    ContractViolationError,
    InputError,
    NotApplicable,
    describe_exception,
)
from tehbench.core.files import escape_surrogates
from tehbench.core.seeding import release_global_generators
from tehbench.runner.components import describe_missing_file, restore_original_paths
from tehbench.storage.records import Record

_MAX_DETAIL_LENGTH = 4000


def serve_requests() -> None:
    """Answer pickled (function, argument) requests on standard input until it closes.

    A reply is the result, or the `Record` of an exception, and whether the process is reusable.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A plug-in can then neither read the requests nor print into the replies.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    release_global_generators()
    pid = os.getpid()
    while requests.peek(1):
        function, argument = pickle.load(requests)
        try:
            reply = function(argument), True
        except BaseException as error:
            reply = _record_exception(error), not isinstance(error, MemoryError)
        if os.getpid() != pid:
            # A plug-in forked, and its child came back here.
            os._exit(0)
        replies.write(pickle.dumps(reply))
        replies.flush()


def _record_exception(error: BaseException) -> Record:
    if isinstance(error, NotApplicable):
        return Record("not applicable", {"cause": escape_surrogates(str(error))})
    cause = describe_missing_file(error) or describe_exception(error)
    detail = ""
    if not isinstance(error, ContractViolationError):
        detail = "".join(traceback.format_exception(error))
    cause, detail = (escape_surrogates(restore_original_paths(text)) for text in (cause, detail))
    content = {"cause": cause, "detail": detail[-_MAX_DETAIL_LENGTH:]}
    return Record("failed", content | {"is_input_error": isinstance(error, InputError)})
