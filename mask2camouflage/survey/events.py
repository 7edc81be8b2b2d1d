"""Bursts of photos and clips as events, so that one animal is not counted five times."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from .defaults import EVENT_GAP
from .entries import Entry


def group_events(entries: Iterable[Entry], gap: float = EVENT_GAP) -> list[list[Entry]]:
    """Files of one folder, each starting within `gap` seconds of the end of those before it.

    A file with no time is an event of its own. One that failed is in none.
    """
    folders = defaultdict(list)
    for entry in entries:
        if not entry.failed:
            folders[posixpath.dirname(entry.place.path)].append(entry)
    events: list[list[Entry]] = []
    for members in folders.values():
        end = None
        for entry in sorted(members, key=lambda entry: entry.clock_time or datetime.max):
            start = entry.clock_time
            if start is None or end is None or (start - end).total_seconds() > gap:
                events.append([])
            events[-1].append(entry)
            end = start and max(end or start, start + timedelta(seconds=entry.outcome.seconds))
    return events
