"""A run's log, on the terminal and in its folder."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from ..errors import InputError


def _is_unexplained(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], InputError))


@contextmanager
def logging_to(folder: str) -> Iterator[None]:
    """Detectron2's handlers would outlast the run, and write later runs into this one's log."""
    logging.getLogger("detectron2.engine.train_loop").addFilter(_is_unexplained)
    with ExitStack() as restore:
        for name in ("detectron2", "fvcore", "mask2camouflage"):
            logger = logging.getLogger(name)
            for attribute in ("handlers", "propagate"):
                restore.callback(setattr, logger, attribute, getattr(logger, attribute))
            restore.callback(logger.setLevel, logger.level)
            logger.handlers = []
            # Past its cache, which would take a second run in one folder for set up already.
            setup_logger.__wrapped__(folder, comm.get_rank(), name=name)
        yield
