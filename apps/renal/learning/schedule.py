"""Cron expressions, meaning what they mean to cron."""

import re

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from renal_core.errors import RenalError

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")


def cron_trigger(expression: str) -> BaseTrigger:
    """APScheduler counts weekdays from Monday and wants both day fields to hold; cron does not."""
    try:
        minute, hour, day, month, weekday = expression.lower().split()
        names = ",".join(name for part in weekday.split(",") for name in _weekdays(part))
        times = {"minute": minute, "hour": hour, "month": month}
        if day.startswith("*") or weekday.startswith("*"):
            return CronTrigger(day=day, day_of_week=names, **times)
        return OrTrigger([CronTrigger(day=day, **times), CronTrigger(day_of_week=names, **times)])
    except ValueError as error:
        raise RenalError(
            f"{expression!r} is not a cron expression like '0 2 * * *': {error}"
        ) from error


def _weekdays(part: str) -> tuple[str, ...]:
    numbered = re.sub("[a-z]+", lambda name: str(_DAYS.index(name[0])), part.replace("*", "0-6"))
    span, _, step = numbered.partition("/")
    first, _, last = span.partition("-")
    return _DAYS[int(first) : (int(last) or 7) + 1 if last else int(first) + 1 : int(step or 1)]
