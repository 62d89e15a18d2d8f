"""Streams rows to the server as chunked requests."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from somd._calls import Calls
from somd._proto import Message
from somd._table import Batches, Rows, Table


@dataclass
class Upload:
    """Sends the first chunk in a copy of `first_request`.

    Later chunks use a copy of `subsequent_request`, or an empty request if it is None.
    """

    first_request: Message
    rows: Batches
    read_batch: Callable[[Rows], Table]
    subsequent_request: Message = None
    _first_row_error: tuple[int, str] | None = field(default=None, init=False)

    def generate_requests(self) -> Iterator[Message]:
        template = self.first_request
        for table in self._generate_tables():
            for chunk in table.split_into_chunks():
                request = type(self.first_request)()
                if template is not None:
                    request.CopyFrom(template)
                table.write_chunk(chunk, request.rows)
                yield request
                template = self.subsequent_request
        if template is self.first_request:
            yield template

    def send_with_retries(self, calls: Calls, method: str) -> Message:
        """Retries unless `rows` is an iterator, which cannot be replayed."""
        if isinstance(self.rows, Iterator):
            return calls.call_client_stream_once(method, self.generate_requests())
        return calls.call_client_stream(method, self.generate_requests)

    def restore_row_error(self, server_message: str) -> str:
        """If `server_message` cites a row that was sent without values, substitutes the cause."""
        if self._first_row_error is None:
            return server_message
        row, error = self._first_row_error
        return re.sub(rf"(\brow {row}: ).*", lambda match: match[1] + error, server_message)

    def _generate_tables(self) -> Iterator[Table]:
        """Yields the non-empty batches in the first one's column order, as training requires."""
        column_names: Sequence[str] = ()
        row_count = 0
        for batch in self.rows if isinstance(self.rows, Iterator) else [self.rows]:
            if table := self.read_batch(batch):
                column_names = column_names or table.column_names
                if table.row_errors and self._first_row_error is None:
                    row, error = min(table.row_errors.items())
                    self._first_row_error = (row_count + row, error)
                row_count += len(table)
                yield table.align_columns(column_names)
