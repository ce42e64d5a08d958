"""Messages that are malformed or out of turn, which a client library would not send."""

import json
import re
import subprocess

import pytest
from lsprotocol.types import ErrorCodes
from samples import LOG
from trees import COMMAND


def request(identifier, method, params=None):
    return {"id": identifier} | notification(method, params)


def notification(method, params=None):
    return {"jsonrpc": "2.0", "method": method} | ({} if params is None else {"params": params})


INITIALIZE = request("start", "initialize", {"capabilities": {}})
SHUTDOWN, EXIT = request("end", "shutdown"), notification("exit")
DOCUMENT = {"uri": "untitled:a"}
HOVER = {"textDocument": DOCUMENT, "position": {"line": 0, "character": 0}}
OPEN = notification(
    "textDocument/didOpen", {"textDocument": DOCUMENT | {"languageId": "python", "version": 1, "text": LOG}}
)


def exchange(*messages):
    """The exit status, and each message that came back as its id or method, and its error code."""
    bodies = [one if isinstance(one, bytes) else json.dumps(one).encode() for one in messages]
    sent = b"".join(b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies)
    done = subprocess.run([*COMMAND, "server"], input=sent, capture_output=True, timeout=120)
    replies = map(json.loads, re.split(rb"Content-Length: .*\r\n.*\r\n\r\n", done.stdout)[1:])
    return done.returncode, [
        (one["method"] if "method" in one else one["id"], one.get("error", {}).get("code")) for one in replies
    ]


@pytest.mark.parametrize(
    ("messages", "status"),
    [
        ([EXIT], 1),
        ([INITIALIZE, OPEN, EXIT], 1),
        ([SHUTDOWN, EXIT], 1),
        ([INITIALIZE, OPEN, SHUTDOWN, EXIT], 0),
        ([INITIALIZE, request(1, "shutdown", {}), notification("exit", {})], 0),
    ],
)
def test_the_exit_status_says_whether_it_was_shut_down(messages, status):
    assert exchange(*messages)[0] == status


def test_requests_out_of_turn_are_refused():
    assert exchange(
        request(1, "textDocument/hover", HOVER),
        OPEN,
        request(2, "initialize", {"capabilities": 3, "processId": []}),
        INITIALIZE,
        request(3, "initialize", {"capabilities": {}}),
        SHUTDOWN,
        request(4, "textDocument/hover", HOVER),
        OPEN,
        request(5, "shutdown"),
        EXIT,
    ) == (
        0,
        [
            (1, ErrorCodes.ServerNotInitialized),
            (2, ErrorCodes.InvalidParams),
            ("start", None),
            (3, ErrorCodes.InvalidRequest),
            ("end", None),
            (4, ErrorCodes.InvalidRequest),
            (5, ErrorCodes.InvalidRequest),
        ],
    )


def test_every_bad_request_gets_its_error():
    cases = [
        (request(1, "textDocument/hover"), 1, ErrorCodes.InvalidParams),
        (request(2, "textDocument/hover", {"textDocument": DOCUMENT}), 2, ErrorCodes.InvalidParams),
        (request(3, "textDocument/hover", HOVER | {"position": {"line": -1}}), 3, ErrorCodes.InvalidParams),
        (request(4, "textDocument/codeAction", []), 4, ErrorCodes.InvalidParams),
        (request(5, "workspace/executeCommand", {"command": "none"}), 5, ErrorCodes.InvalidParams),
        (request(6, "textDocument/rename", {}), 6, ErrorCodes.MethodNotFound),
        (request(7, "$/unknown"), 7, ErrorCodes.MethodNotFound),
        (OPEN | {"id": 8}, 8, ErrorCodes.MethodNotFound),
        ({"id": 9, "method": "shutdown"}, 9, ErrorCodes.InvalidRequest),
        (request(10, 10), 10, ErrorCodes.InvalidRequest),
        (request([], "shutdown"), None, ErrorCodes.InvalidRequest),
        ([SHUTDOWN], None, ErrorCodes.InvalidRequest),
        (b'{"id": ', None, ErrorCodes.ParseError),
        (b'"\xff"', None, ErrorCodes.ParseError),
    ]
    status, replies = exchange(INITIALIZE, *(message for message, *_ in cases), SHUTDOWN, EXIT)
    assert (status, replies[1:-1]) == (0, [case[1:] for case in cases])


def test_a_notification_that_makes_no_sense_gets_no_reply():
    change = {"textDocument": DOCUMENT | {"version": 2}, "contentChanges": [{"text": LOG}]}
    assert exchange(
        INITIALIZE,
        notification("textDocument/didOpen", {}),
        notification("textDocument/didChange", change),
        notification(
            "notebookDocument/didChange", {"notebookDocument": change["textDocument"], "change": {}}
        ),
        notification("textDocument/hover", HOVER),
        notification("$/cancelRequest", {"id": 99}),
        notification("$/unknown"),
        {"jsonrpc": "2.0", "id": 99, "result": None},
        SHUTDOWN,
        EXIT,
    ) == (0, [("start", None), ("end", None)])
