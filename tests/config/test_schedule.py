from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.schedule import parse_schedule


def slots(text, start, number, zone="UTC"):
    schedule, found = parse_schedule(text, zone, datetime(2026, 1, 1, tzinfo=UTC)), []
    time = datetime.fromisoformat(f"{start}Z")
    for _ in range(number):
        time = schedule.next_slot(time)
        assert schedule.last_slot(time + timedelta(seconds=30)) == time
        found.append(f"{time:%m-%d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("text", "start", "zone", "expected"),
    [
        ("0 9 * * 1-5", "2026-01-02T10:00", "UTC", ["01-05 09:00", "01-06 09:00"]),
        ("0 0 * * 7", "2026-01-01T00:00", "UTC", ["01-04 00:00", "01-11 00:00"]),
        ("0 0 13 * 5", "2026-01-08T00:00", "UTC", ["01-09 00:00", "01-13 00:00"]),
        ("30 1 * * *", "2026-10-31T12:00", "America/New_York", ["11-01 05:30", "11-02 06:30"]),
        ("30 2 * * *", "2026-03-07T12:00", "America/New_York", ["03-08 07:00", "03-09 06:30"]),
        ("every 90m", "2026-01-01T02:00", "UTC", ["01-01 03:00", "01-01 04:30"]),
        ("@daily", "2026-01-01T02:00", "Asia/Tokyo", ["01-01 15:00", "01-02 15:00"]),
    ],
)
def test_schedules_have_their_standard_meaning(text, start, zone, expected):
    assert slots(text, start, 2, zone) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("*/90 * * * *", "every 90m"),
        ("5,0-59/120 * * * *", "every 2h"),
        ("0 */48 * * *", "every 2d"),
        ("0 3/36 * * *", "every 36h"),
        ("0 0 */45 * *", "every 45d"),
        ("0 0 1 */18 *", "every 540d"),
        ("0 0 * * mon/14", "every 14d"),
        ("*/90 * * * * *", "every 90s"),
    ],
)
def test_a_step_past_its_field_is_refused_with_the_interval(text, advice):
    with pytest.raises(ValueError, match=f'write "{advice}"'):
        parse_schedule(text)


def test_a_step_of_the_whole_field_means_what_it_says():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    assert parse_schedule("*/60 */24 * * *").next_slot(start) == start.replace(day=2)
