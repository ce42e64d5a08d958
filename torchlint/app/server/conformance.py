"""What the specification asks of every message, where pygls is silent or answers out of turn."""

import logging
from typing import Any

from cattrs import Converter
from lsprotocol import types
from lsprotocol.types import ErrorCodes
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

_SYNCHRONISATION = ("textDocument/did", "notebookDocument/did")

_log = logging.getLogger(__name__)


class StrictProtocol(LanguageServerProtocol):
    """Every request gets an answer. A notification that cannot be acted on is dropped."""

    def __init__(self, server: LanguageServer, converter: Converter) -> None:
        super().__init__(server, converter)
        self.exit_status = 0
        # pygls would keep copies of the buffers, and it misplaces each edit that follows a form feed.
        for method in [one for one in self.fm.builtin_features if one.startswith(_SYNCHRONISATION)]:
            del self.fm.builtin_features[method]

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls calls this on every object in a message, a notebook's metadata included. So it waits."""
        return data

    def handle_message(self, message: Any) -> None:
        match message:
            case {"jsonrpc": "2.0", "method": str(method), "id": int() | str() as identifier}:
                try:
                    self._dispatch(message, method, is_request=True)
                except JsonRpcException as error:
                    self.refuse(identifier, error.code, error.message)
            case {"jsonrpc": "2.0", "method": types.EXIT} if "id" not in message:
                self.exit_status = 0 if self._shutdown else 1
                raise SystemExit  # pygls ends its loop on this, and loses the status.
            case {"jsonrpc": "2.0", "method": str(method)} if "id" not in message:
                try:
                    self._dispatch(message, method, is_request=False)
                except JsonRpcException as error:
                    _log.warning("dropped %s: %s", method, error.message)
            case {"result": _} | {"error": _} if "method" not in message:
                super().handle_message(self._structured(message))
            case {"id": int() | str() as identifier}:
                self.refuse(identifier, ErrorCodes.InvalidRequest, "not a JSON-RPC 2.0 request")
            case _:
                self.refuse(None, ErrorCodes.InvalidRequest, "not a JSON-RPC 2.0 request")

    def refuse(self, identifier: int | str | None, code: int, reason: str) -> None:
        self._send_data({"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": reason}})

    def _dispatch(self, message: dict[str, Any], method: str, *, is_request: bool) -> None:
        is_initialized = self._workspace is not None
        if self._shutdown:
            raise JsonRpcException("the server has been shut down", ErrorCodes.InvalidRequest)
        if method == types.INITIALIZE and is_initialized:
            raise JsonRpcException("the server is already initialized", ErrorCodes.InvalidRequest)
        if method != types.INITIALIZE and not is_initialized:
            raise JsonRpcException("`initialize` must come first", ErrorCodes.ServerNotInitialized)
        is_served = method in (*self.fm.features, *self.fm.builtin_features, types.CANCEL_REQUEST)
        if not is_served or is_request != (self.get_result_type(method) is not None):
            raise JsonRpcException(f"there is no such method: {method}", ErrorCodes.MethodNotFound)
        if method == types.SHUTDOWN:
            message.pop("params", None)  # It takes none, which some clients spell `{}`.
        super().handle_message(self._structured(message))

    def _structured(self, message: dict[str, Any]) -> Any:
        try:
            return super().structure_message(message)
        except JsonRpcException:
            raise JsonRpcException("the parameters are not valid", ErrorCodes.InvalidParams) from None
