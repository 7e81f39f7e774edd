"""The display formats by which Stata, SPSS and SAS say that a number is a date or a time."""

import bisect
import functools
import importlib.resources
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta

Reading = Callable[[float], object]
Formats = Mapping[str, Reading]
"""By a pattern for the whole format. The first that fits counts."""

_START, _SPSS_START = datetime(1960, 1, 1), datetime(1582, 10, 14)
_EXCEL_DAY_ZERO = (date(1899, 12, 30), date(1899, 12, 31))


def reading(formats: Formats, shown: str) -> Reading | None:
    return next((x for pattern, x in formats.items() if re.fullmatch(pattern, shown)), None)


def _seconds(count: float) -> timedelta:
    return timedelta(seconds=count)


def _days(count: float) -> date:
    return (_START + timedelta(count)).date()


def _months(count: float) -> date:
    return date(1960 + int(count // 12), int(count % 12) + 1, 1)


def _spss_stamp(seconds: float) -> datetime:
    """So far from 1582, a float's microseconds are rounding error."""
    return _SPSS_START + timedelta(seconds=seconds // 1) + _seconds(round(seconds % 1, 5))


def _stata_stamp(milliseconds: float) -> datetime:
    return _START + timedelta(milliseconds=milliseconds)


def _stata_clock(milliseconds: float) -> object:
    """Stata has no times: they are stamps near its first day or Excel's, shown without the date."""
    stamp = _stata_stamp(milliseconds)
    if stamp.date() in _EXCEL_DAY_ZERO:
        return stamp.time()
    return stamp - _START if abs(stamp - _START) < timedelta(365) else stamp


@functools.cache
def _leap_seconds() -> list[float]:
    """When each began, in Stata's milliseconds with the earlier ones counted."""
    table = importlib.resources.files("tzdata.zoneinfo").joinpath("leapseconds").read_text("utf-8")
    days = re.findall(r"(?m)^Leap\s+([0-9]+)\s+(Jun|Dec)\s", table)
    ends = (datetime(int(y), 7, 1) if m == "Jun" else datetime(int(y) + 1, 1, 1) for y, m in days)
    return [((end - _START).total_seconds() + n) * 1000 for n, end in enumerate(ends)]


def _without_leaps(milliseconds: float) -> float:
    return milliseconds - 1000 * bisect.bisect_right(_leap_seconds(), milliseconds)


_CLOCK = r"([Hh][Hh]|MM|mm|SS|ss|\.s{1,3}|[aA]\.?[mM]\.?|[-.,:_/\\+ ]|!.)+"
STATA: Formats = {
    "%-?t?d.*": _days,
    f"%-?tc{_CLOCK}": _stata_clock,
    f"%-?tC{_CLOCK}": lambda x: _stata_clock(_without_leaps(x)),
    "%-?tc.*": _stata_stamp,
    "%-?tC.*": lambda x: _stata_stamp(_without_leaps(x)),
    "%-?tw.*": lambda x: _months(x // 52 * 12) + timedelta(weeks=x % 52),
    "%-?tm.*": _months,
    "%-?tq.*": lambda x: _months(3 * x),
    "%-?th.*": lambda x: _months(6 * x),
}


def _named(*names: str) -> str:
    """With any width and decimals. A study's own format may start alike, but ends in no digit."""
    return rf"(?i)({'|'.join(names)})[0-9]*(\.[0-9]*)?"


SPSS: Formats = {
    _named("DATETIME|YMDHMS"): _spss_stamp,
    _named("[AEJS]?DATE|QYR|MOYR|WKYR"): lambda x: _spss_stamp(x).date(),
    _named("[DM]?TIME"): _seconds,
}

_ISO = "(B|E|IS|ND)8601"
_LANGUAGE = (
    "(AFR|CAT|CRO|CSY|DAN|DES|DEU|ENG|ESP|EUR|FIN|FRA|FRS|HUN|ITA|MAC|NLD|NOR|POL|PTG|RUS|SLO|SVE)"
)
_LOCAL_FIELDS = "([LMS]|CP|MN|WN?|Y[RW]|(MD|YM|YQ)[LMS]?)?"
SAS: Formats = {
    _named(
        "DATE|DAY|DOWNAME|JUL(DATE|DAY|IAN)|MON(NAME|TH|YY)|QTRR?|WEEKDAY|YEAR|YYMON|YYQZ",
        "(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]",
        "PDJUL[GI]|HDATE|HEBDATE|MINGUO|NENGO|JNENGOW?|XYYMMDD",
        "JDATE(MDW?|MNW|MON|QRW|QTR|SEM|SMW|WK|YDW|YM[DW]?)",
        f"{_ISO}DA|{_LANGUAGE}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|NLDATE{_LOCAL_FIELDS}",
    ): _days,
    _named(
        "DATETIME|DATEAMPM|MDYAMPM|TWMDY|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)",
        f"{_ISO}(D[NTXZ]|LX)|{_LANGUAGE}DFDT|JDATEYTW?|JNENGOTW?",
        f"NLDATM({_LOCAL_FIELDS}|AP|DT|W?Z)",
    ): lambda x: _START + _seconds(x),
    # These also show the time of a timestamp, which is far larger.
    _named(
        "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|JTIME(H|HM|HMS|[HMS]W)",
        f"{_ISO}(T[MXZ]|LZ)|NLTIM(E|AP)|NLDATMT[MZ]",
    ): lambda x: _seconds(x) if abs(_seconds(x)) < timedelta(365) else _START + _seconds(x),
}
