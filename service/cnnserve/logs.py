"""Logs as one JSON object a line, on stderr, so that no file name or label can forge an entry."""

import json
import logging
from datetime import UTC, datetime

_logger = logging.getLogger("cnnserve")
_logger.addHandler(logging.NullHandler())  # in someone else's program, nothing shows unless they set up logging


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "pid": record.process, "message": record.getMessage()}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}), default=str)


LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"cnnserve": {"level": "INFO"}},
}


def log(message: str, level: int = logging.INFO, traceback: bool = False, **fields: object) -> None:
    _logger.log(level, message, exc_info=traceback, extra={"fields": fields})
