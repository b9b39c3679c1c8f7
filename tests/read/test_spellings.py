"""Numbers, dates and encodings, however they were spelled."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.core.dates import NOT_A_TIME, from_counts, read_time, timestamps_of
from floorwise.core.numbers import read_number


@given(st.integers(0, 10**10), st.sampled_from(["{}", "$ {}", "{}\xa0€", "{} USD"]), st.booleans(), st.booleans())
def test_a_number_reads_back(cents, sign, grouped, comma):
    text = f"{cents / 100:{',' if grouped else ''}.2f}"
    text = text.translate(str.maketrans(",.", ".,")) if comma else text
    assert read_number(sign.format(text), "comma" if comma else "point") == cents / 100


@pytest.mark.parametrize("cell", ["1,234", "ERR 404", "", "1.2.3", "€"])
def test_what_is_not_clearly_a_number_is_none(cell):
    assert read_number(cell, None) is None


@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%d/%m/%Y ", "%d.%m.%y, ", "%d-%b-%Y ", "%B %d, %Y ", "%a, %d %b %Y ", "%Y/%m/%d ", "%Y-%m-%d-"]),
    st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S GMT", "%H:%M:%S +0000"]),
)
def test_a_time_reads_back(moment, day, clock):
    moment = moment.replace(microsecond=0)
    assert read_time(moment.strftime(day + clock), "dmy") == timestamps_of(moment)
    assert from_counts(np.array([float(moment.strftime("%Y%m%d%H%M%S"))]), "compact") == timestamps_of(moment)


@pytest.mark.parametrize("cell", ["1 Jul 2026 14:00 Europe/Berlin", "7/1/26 5:00 AM PDT", "07/01/2026 17:30 +05:30"])
def test_zones(cell):
    assert read_time(cell, "mdy") == timestamps_of(datetime(2026, 7, 1, 12))


@pytest.mark.parametrize("cell", ["03/04/2026", "31/02/2026", "noon", "10:00", "2026-01-01 10:00 Nowhere"])
def test_what_is_not_clearly_a_time_is_none(cell):
    assert read_time(cell, None) == NOT_A_TIME


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y%m%d", "day number"])
def test_a_column_called_date_is_the_time_in_any_spelling(write, spelling):
    days = pd.date_range("1995-03-01", periods=40)
    cells = (days - pd.Timestamp("1899-12-30")).days if spelling == "day number" else days.strftime(spelling)
    log = fw.read_log(write("log.csv", pd.DataFrame({"date": cells, "top": 2, "second": 1}).to_csv(index=False)))
    assert (log.time == days).all()


def test_dates_that_cannot_be_the_time_are_not_passed_over(write):
    with pytest.raises(fw.InputError, match="date_order="):
        fw.read_log(write("a.csv", "date,top,second\n01/02/2026,2,1\n"))
    audit = fw.read_log(write("b.csv", "date,top,second\n2026-02-01,2,1\nsoon,2,1\n")).audit
    assert (audit.first_time, [warning.code for warning in audit.warnings]) == (None, ["time-unclear"])


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["папір", "яйця"], "windows-1251"),
        (["Kraków", "Łódź"], "windows-1250"),
        (["大阪", "東京①"], "cp932"),
        (["Genève", "Zürich"], "windows-1252"),
    ],
)
def test_labels_keep_their_letters(write, labels, encoding):
    text = "top;second;place\n" + "2;1;x\n" * 200_000 + "".join(f"2;1;{label}\n" for label in labels * 9)
    log = fw.read_log(write("log.csv", text.encode(encoding)))
    assert (set(log.columns.column("place").levels), log.audit.encoding) == ({"x", *labels}, encoding)


def test_an_encoding_can_be_named(write):
    path = write("log.csv", "top,second,place\n2,1,Győr\n".encode("cp1250"))
    assert fw.read_log(path, encoding="cp1250").columns.column("place").levels == ["Győr"]
    for name in ("utf-8", "nonsense"):
        with pytest.raises(fw.InputError, match="encoding="):
            fw.read_log(path, encoding=name)


def test_a_no_break_space_is_a_space(write):
    log = fw.read_log(write("log.csv", "top,second,city\n2,1,New York\n2,1,New\xa0York\n"))
    floors = fw.load(write("floors.csv", "city,floor\nNew\xa0York,2\n*,1\n"))
    assert log.columns.column("city").levels == ["New York"]
    assert floors.predict({"city": ["New York", "New\xa0York"]}).tolist() == [2, 2]
