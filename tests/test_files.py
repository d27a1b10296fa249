"""Files as people save them give the right points, or a message that names the cause."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest

from shapewatch.connectors import read_series
from shapewatch.connectors.files import joined, lines, read_chunks
from shapewatch.connectors.files.request import Request
from shapewatch.connectors.files.text import read_text
from shapewatch.connectors.formats import CsvWriter
from support import shared

NAN = np.nan
THREE = [1.5, -2.25, 3.0]
HOURS = ["2024-01-31T22:00", "2024-01-31T23:00", "2024-02-01T00:00"]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(path, column=None, **options):
    """Return the values, the times and the warnings."""
    notes = []
    return *joined(read_chunks(path, column, warn=notes.append, **options)), notes


def table(stamps, header="time,value", separator=","):
    rows = (f"{stamp}{separator}{value}" for stamp, value in zip(stamps, THREE, strict=True))
    return "\n".join([header, *rows]).lstrip("\n") + "\n"


SAME_THREE = {
    "bare": "1.5\n-2.25\n3\n",
    "no last newline": "1.5\n-2.25\n3",
    "windows": "value\r\n1.5\r\n-2.25\r\n3\r\n\r\n\r\n",
    "old mac": "value\r1.5\r-2.25\r3\r",
    "a blank line above the header": "Pump 7\n\nvalue\n1.5\n-2.25\n3\n",
    "padded": "   1.5 \n  -2.25\n   3.0e+000\n",
    "fortran": "1.5D+00\n-2.25D+00\n3.0D+00\n",
    "typographic minus": "1.5\n\u22122.25\n3\n",
    "decimal commas alone": "1,5\n-2,25\n3,00\n",
    "decimal commas under a name": "level\n1,5\n-2,25\n3,0\n",
    "quoted decimal commas": 'id,x\n1,"1,5"\n2,"-2,25"\n3,3\n',
    "semicolons": "nr;x\n1;1,5\n2;-2,25\n3;3\n",
    "tabs": "nr\tx\n1\t1,5\n2\t-2,25\n3\t3\n",
    "bars": "nr|x\n1|1.5\n2|-2.25\n3|3\n",
    "spaces": "# t  x\n 0   1.5\n 1  -2.25\n 2   3\n",
    "spaces and decimal commas": "1 1,5\n2 -2,25\n3 3,0\n",
    "R": '"x"\n"1" 1.5\n"2" -2.25\n"3" 3\n',
    "R with commas": '"x"\n"a",1.5\n"b",-2.25\n"c",3\n',
    "pandas, filtered": ",x\n4,1.5\n9,-2.25\n11,3\n",
    "percentages": "x\n1.5%\n-2.25 %\n3%\n",
    "pasted": "```csv\nsep=,\nx\n1.5\n-2.25\n3\n```\n",
    "JSON": "[\n 1.5,\n -2.25,\n 3\n]\n",
    "oscilloscope": "x-axis,1\nsecond,Volt\n-1E-03,+1.5E+00\n0E+00,-2.25E+00\n1E-03,+3E+00\n",
    "pandas": ",0\n0,1.5\n1,-2.25\n2,3\n",
    "counter without a header": "7,1.5\n8,-2.25\n9,3\n",
    "counter with gaps": "x,Sample No.\n1.5,1\n-2.25,3\n3,9\n",
    "numbered with a hash": "no,x\n#1,1.5\n#2,-2.25\n#3,3\n",
    "labels": "site,x\nRoom 12,1.5\nRoom 12,-2.25\nRoom 12,3\n",
    "labels under a title": "Pump report\nnorth,1.5\nnorth,-2.25\nnorth,3\n",
    "all quoted": '"id","x"\n"1","1.5"\n"2","-2.25"\n"3","3"\n',
    "newline in a cell": 'x,note\n1.5,"a\n9,8"\n-2.25,5" pipe\n3,c\n',
    "trailing separators": "x,\n1.5,\n-2.25,\n3,\n,\n,\n",
    "titles": "Pump 7, March 2024\n\nRate,100\nid,x\n-,m/s\n1,1.5\n2,-2.25\n3,3\n",
    "details like data": "100,2\nid,x\n1,1.5\n2,-2.25\n3,3\n",
    "a table of notes above": "time;note\n09:00;start\n\ntime;x\n10:00;1.5\n10:01;-2.25\n10:02;3\n",
    "comments": "# made 2024\n1.5\n# paused, 3 s\n-2.25\n3\n",
    "empty row": "id,x\n1,1.5\n\n  \n2,-2.25\n3,3\n",
    "one row": "1.5,-2.25,3\n",
    "one row of spaces": "Signal\n1.5 -2.25 3",
    "one row of decimal commas": "1,5;-2,25;3\n",
    "a list": "[1.5, -2.25, 3]\n",
}


@pytest.mark.parametrize("form", SAME_THREE)
def test_forms_of_the_same_three_points(save, form):
    values, _, notes = read(save(SAME_THREE[form]))
    assert (values.tolist(), notes) == (THREE, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_encodings(save, encoding):
    text = "Füllstand;T °C\n9;1,5\n7;-2,25\n8;3\n"
    series = read_series(save(text.encode(encoding)), "T °C")
    assert (series.name, series.tolist()) == ("T °C", THREE)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_name_far_into_the_file(save, encoding):
    text = f"# {'a' * 70}\n" * 900 + "n,T °C\n1,1.5\n2,-2.25\n3,3\n"
    assert read_series(save(text.encode(encoding))).name == "T °C"


@pytest.mark.parametrize("last", ["\u22121.5,é".encode(), "-1.5,é".encode("latin-1")])
def test_a_late_byte_outside_ascii_harms_no_number(save, last):
    values, _, notes = read(save(b"x,note\n" + b"7.5,aaaaaaaaaaaaaaaa\n" * 15_000 + last))
    assert (len(values), values[-1], notes) == (15_001, -1.5, [])


def test_empty_cells_keep_their_place_in_a_double_spaced_column(save):
    values, _, notes = read(save("x\n\n1\n5\n2\n\n\n7\n".replace("\n", "\r\r\n")))
    np.testing.assert_array_equal(values, [NAN, 1, 5, 2, NAN, NAN, 7])
    assert "missing points: 3, the first on line 3" in notes[-1]


def test_archives_of_one_file(tmp_path):
    pd.Series(THREE).to_csv(path := tmp_path / "a.zip")
    assert read_series(path).tolist() == THREE
    np.savez(path := tmp_path / "a.npz", THREE)
    assert read_series(path).tolist() == THREE
    np.savez(path, a=THREE, b=THREE)
    with pytest.raises(ValueError, match=r"one file, not 'a\.npy', 'b\.npy'"):
        read_series(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression(save, module):
    packed = module.compress(table(HOURS).encode())
    assert read_series(save(packed)).tolist() == THREE
    with pytest.raises(ValueError, match="damaged"):
        read_series(save(packed[:-12]))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%Y-%m-%d %H:%M:%S UTC",
        '"%Y-%m-%d %H:%M:%S,000"',
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S.%f",
        "%d-%b-%y %H:%M",
        '"%B %d, %Y %H:%M"',
        "%a %b %d %H:%M:%S %Y",
        "%m/%d/%Y %I:%M:%S\u202f%p",
        "%d.%m.%Y %H.%M.%S",
        "%Y-%m-%d_%H-%M-%S",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S",
        "%d/%m/%Y,%H:%M:%S",
        "%H:%M,%Y-%m-%d",
        "%Y%m%d,%H:%M",
    ],
)
def test_date_spellings(save, spelling):
    header = "date,time,value" if "," in spelling and '"' not in spelling else "time,value"
    stamps = [datetime.datetime.fromisoformat(hour).strftime(spelling) for hour in HOURS]
    values, times, notes = read(save(table(stamps, header)))
    assert (values.tolist(), notes) == (THREE, [])
    np.testing.assert_array_equal(times, np.array(HOURS, "M8[ns]"))


@pytest.mark.parametrize(
    "text",
    [
        table(["2024-01-31T23:00+01:00", "2024-02-01T04:30+0530", "2024-01-31T19:00-05:00"]),
        table(["31.01.2024 22:00", "31.01.2024 23:00", "31.01.2024 24:00"]),
        table(["1706738400", "1706742000", "1706745600"], header=""),
        table(["31/1/2024 10:00 p. m.", "31/1/2024 11:00 p. m.", "1/2/2024 12:00 a. m."]),
        table([f"2024-01-01T00:00Z,{hour}Z" for hour in HOURS], "_start,_time,_value"),
        table([f'"{n}" {hour.replace("T", " ")}' for n, hour in enumerate(HOURS)], '"t" "x"', " "),
        table(["1706738400000", "1706742000000", "1706745600000"]),
        table(["45322.9166666667", "45322.9583333333", "45323"], "Date,value"),
        table([hour.replace("T", " ") for hour in HOURS], "time value", " "),
        table(["1/31/2024 10:00 PM", "1/31/2024 11:00 PM", "2/1/2024 12:00 AM"], "", " "),
    ],
)
def test_other_ways_to_the_same_times(save, text):
    series = read_series(save(text))
    assert series.tolist() == THREE
    np.testing.assert_array_equal(series.index, np.array(HOURS, "M8[ns]"))


def test_nanoseconds_keep_every_digit(save):
    stamps = [1706738400000000001, 1706738400000000002, 1706738400000000004]
    assert read(save(table(stamps)))[1].view(np.int64).tolist() == stamps


def test_clock_times_run_past_midnight(save):
    times = read(save(table(["23:59:58", "23:59:59.5", "00:00:01"])))[1]
    assert (times / np.timedelta64(1, "s")).tolist() == [86398, 86399.5, 86401]


def test_pandas_durations(save):
    index = pd.to_timedelta([0, 86_399.5, 200_000], "s")
    np.testing.assert_array_equal(read(save(pd.Series(THREE, index).to_csv()))[1], index)


def test_elapsed_seconds_are_times_but_a_measured_time_is_a_signal(save):
    assert read(save(table([0, 0.01, 0.02], "Time (s),x")))[1].tolist() == [0, 0.01, 0.02]
    assert read(save(table([0, 0.01, 0.02], "")))[1].tolist() == [0, 0.01, 0.02]
    assert read(save(table(HOURS, "time,response_time")))[0].tolist() == THREE


def test_day_and_month_are_never_guessed(save):
    stamps = ["01/02/2024", "02/02/2024", "03/02/2024"]
    with pytest.raises(ValueError, match=r"line 2: '01/02/2024' may be 2024-02-01 \(--date-order"):
        read(save(table(stamps)))
    assert str(read(save(table(stamps)), date_order="mdy")[1][2]).startswith("2024-03-02")
    assert str(read(save(table(stamps, "Day (dd/mm/yyyy),x")))[1][2]).startswith("2024-02-03")
    with pytest.raises(ValueError, match="--date-order ymd"):
        read(save(table(["24/01/13", "24/01/14", "24/01/15"])))
    with pytest.raises(ValueError, match="line 4: '01/14/2024' is no date when read day first"):
        read(save(table(["12/01/2024", "13/01/2024", "01/14/2024"])))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_a_late_date_settles_the_order(save, spelling):
    index = pd.date_range("2024-02-01", periods=20_000, freq="min")
    text = pd.Series(0.5, index).to_csv(date_format=spelling, header=["x"])
    np.testing.assert_array_equal(read(save(text))[1], index)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('"x","y"\n"1",5.5,7\n"2",4.5,9\n"3",6,8\n', {"column": "x"}, [5.5, 4.5, 6]),
        ("x\ty\n1\t5\t7\n2\t4\t9\n3\t6\t8\n", {"column": "y"}, [7, 9, 8]),
        ("n,x\n1,5,ok\n2,4,ok\n3,6,ok\n", {"column": "x"}, [5, 4, 6]),
        ("0\n7.5\n2.0\n", {"column": 0}, [7.5, 2]),
        ("0,1,2\n7.5,2.0,3.5\n1.0,4.5,2.5\n", {"column": 1}, [2, 4.5]),
        ("0\n7\n2.5\n", {}, [0, 7, 2.5]),
        ("21,\n25,\n19,\n", {}, [21, 25, 19]),
        ("E7\n1\nE7\n2\n", {"missing": "E7"}, [NAN, 1, NAN, 2]),
        ("Pump 7\nlevel\n4\n2\n", {"column": "level"}, [4, 2]),
        ("error\n4\n2\n", {}, [4, 2]),
        ("x\nm/s\n4\n2\n", {}, [4, 2]),
        ("Mark\t.\n\nX\tVolts\tComment\n0.0\t4\n0.1\t2\n", {"column": 2}, [4, 2]),
        ("t," + "1,2," * 20 + "3\nx," + "4,9," * 20 + "5\n", {"column": "x"}, [4, 9] * 20 + [5]),
        ('x\nNA\n1\n?\n""\nn/a\n#N/A\n2\n', {}, [NAN, 1, NAN, NAN, NAN, NAN, 2]),
        ("time,x\n0,\n1,4\n2\n3,5\n", {}, [NAN, 4, NAN, 5]),
        ("x\n1\n-200\n-200.0\nERR\n", {"missing": [-200, "err"]}, [1, NAN, NAN, NAN]),
        ("a;b\n1;-200,0\n5;2,5\n", {"column": "B", "missing": -200}, [NAN, 2.5]),
        ('x\n"1,234.5"\n"2,000"\n950\n', {}, [1234.5, 2000, 950]),
        ("id;x\n1;1.234,5\n2;2.000\n3;1\u00a0000,5\n", {}, [1234.5, 2000, 1000.5]),
        ("id;x\n1;1,234\n2;2,345\n", {}, [1.234, 2.345]),
        ("id;x\n1;1.234\n2;2.345\n", {}, [1.234, 2.345]),
        ("id;x\n1;1.234\n2;950\n", {"decimal": ","}, [1234, 950]),
        ("4,5\n9,7\n2,1\n", {"decimal": ","}, [4.5, 9.7, 2.1]),
        ("4,5\n9,7\n2,1\n", {"column": 2}, [5, 7, 1]),
        ("time,T\n10:00,1.5\n10:01,1.7\n10:02,1.9\n", {}, [1.5, 1.7, 1.9]),
        ("1\n2\n3\n", {}, [1, 2, 3]),
        ("time,x\n10:00,1\n10:01,2\n10:02,3\n", {}, [1, 2, 3]),
        ("Flow Rate,b\n4,1\n2,9\n", {"column": "flow_rate"}, [4, 2]),
        ("x\n" + "7\n" * 2000 + "1,5\n", {}, [7] * 2000 + [1.5]),
        ("id,x\n" + "".join(f"{n},\n" for n in range(2000)) + "2000,1\n", {}, [NAN] * 2000 + [1]),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_values(save, text, options, expected):
    values, _, notes = read(save(text), **options)
    np.testing.assert_array_equal(values, expected)
    assert not notes


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("x\n1\nERR\n2\noops\n5\n", [1, NAN, 2, NAN, 5], "points: 2, the first on line 3: 'ERR'"),
        ("7\n2\nEnd of 2 rows\n", [7, 2, NAN], "on line 3"),
        ("id,x\n1,about 4\n2,5\n3,7\n", [NAN, 5, 7], "on line 2: 'about 4'"),
        ("x\n(0.5)\n0.5-\n4\n7\n", [NAN, NAN, 4, 7], "points: 2, the first on line 2"),
        (table(["1. Mär 24", "2. Mär 24", "3. Mär 24"]), THREE, "'time' are not understood"),
        ("about 5\n4\n7\n", [NAN, 4, 7], "on line 1: 'about 5'"),
        ("x\n<0.1\nERR\n4\n7\n", [NAN, NAN, 4, 7], "points: 2, the first on line 2: '<0.1'"),
        ("x\nwarming up\n4\n7\n", [4, 7], "line 2, 'warming up', was read as a heading"),
        ('Pump report\n""\n4\n7\n', [NAN, 4, 7], "missing points: 1, the first on line 2"),
        ("x\n\n4\n7\n", [NAN, 4, 7], "empty rows, .*: 1, the first on line 2"),
        ("x\r\nm/s\r\n \r\nNA\r\n\r\n4\r\n", [NAN, NAN, NAN, 4], "2, the first on line 3"),
        ("x\nERR\n# started\n4\n7\n", [NAN, 4, 7], "1, the first on line 2: 'ERR'"),
        ("x\n-\n4\n7\n", [4, 7], "line 2, '-', was read as a heading"),
        ("\n4\n7\n", [NAN, 4, 7], "empty rows, .*: 1, the first on line 1"),
        ("value\r\r\n1.5\r\r\n-2.25\r\r\n3\r\r\n", THREE, "taken as spacing"),
        ("1\n\n5\n\n2\n\n7\n4\n", [1, NAN, 5, NAN, 2, NAN, 7, 4], "empty rows, .*: 3"),
        ("0\n7.5\n2.0\n", [0, 7.5, 2], "line 1, '0', was read as data; .* --column 0"),
        (table(HOURS, "") + "restart,now\n" + table(HOURS, ""), THREE * 2, "line 4: 'restart now'"),
        ("id,x\n1,5\n2,7\n3,4\n,\nMin,4\nMax,7\nStd Dev,1.5\n", [5, 7, 4], "skipped: 3"),
        ("x\n#DIV/0!\n1\n", [NAN, 1], "on line 2: '#DIV/0!'"),
        (
            "x\n1\n\n2\n3\n\n",
            [1, NAN, 2, 3],
            "empty rows, taken as missing points: 1, the first on",
        ),
        (table(HOURS) + "Total,2.25\n", THREE, "skipped: 1, the first on line 5"),
        ("id,x\n1,5\n2,7\n3,4\nTotal,16\n", [5, 7, 4], "skipped: 1"),
        (table(HOURS) * 2, THREE * 2, "skipped: 1, the first on line 5"),
        (table([HOURS[0], "2024-13-45", HOURS[2]]), THREE, "readable time: 1, the first on line 3"),
        ("id,x\n1,5\n2,7,5\n3,4\n4,1\n", [5, NAN, 4, 1], "on line 3"),
    ],
)
def test_what_cannot_be_read_is_counted(save, text, expected, note):
    with pytest.warns(UserWarning, match=note):
        np.testing.assert_array_equal(read_series(save(text)), expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "data.csv: found no numbers"),
        ("time,x\n", {}, "found no numbers; line 1 is 'time,x'"),
        (bytes(range(128, 256)), {}, "found no numbers"),
        (b"MATLAB 5.0 MAT-file\n1\n", {}, "format is not read; save the series as CSV"),
        ("id,a,b\n1,5,2\n2,3,9\n3,4,4\n", {}, "--column: 'a', 'b'$"),
        ("id,x\n1,5 kPa\n2,3 kPa\n", {}, "in column 'x', the first cell is '5 kPa'"),
        ("id,x\n1,\n2,\n3,\n", {}, "column 'x' holds no numbers"),
        ("a,b\n1,2\n", {"column": "c"}, "no column 'c'.* 'a', 'b'"),
        ("a,a\n1,2\n", {"column": "a"}, "--column 1 or 2"),
        (table(HOURS), {"column": "time"}, "column 'time' holds no numbers"),
        ("a,b\nx,2\n", {"time_column": "a"}, "column 'a' holds no times"),
        ("4,5\n9,7\n2,1\n", {}, "line 1: '4,5' may be one number"),
        ('x\n"1,234"\n"2,345"\n', {}, r"line 2: '1,234' may be 1234 \(--decimal \.\)"),
        ("id;x\n1;950\n2;1.020\n", {}, r"line 3: '1.020' may be 1.02 "),
        ("time,x\n10:00,1,5\n10:01,2,25\n", {}, "more cells than the header"),
        ("time,x\n10:00,1,5\n10:01,2\n10:02,7,5\n", {"column": "x"}, "more cells than the header"),
        ('x,note\n1,"oops\n7,a\n3,b\n', {}, "quote opened on line 2"),
        ("1\n", {"date_order": "us"}, "date_order must be"),
    ],
)
def test_refusals_name_the_cause(save, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(save(text), **options)


def test_names_are_told_from_details_units_and_rules(save):
    text = "TOA5,Site,CR1000,31\nTIMESTAMP,RECORD,Level\nTS,RN,m\n,,Avg\n----,----,----\n"
    assert read_series(save(text + "2024-01-31 10:00,7,1.5\n")).name == "Level"


def test_it_says_what_it_took(save):
    said = []
    read(save("Log\n\nDate;Time;T\n31.01.2024;10:00;1,5\n"), say=said.append)
    assert said[0].endswith(
        "reading column 'T' from line 4, with times from column 'Date' and 'Time' (day first)"
    )


@pytest.mark.parametrize("quoting", ["", '"'])
def test_floats_are_exact_wherever_blocks_end(save, monkeypatch, quoting):
    monkeypatch.setattr(lines, "_BLOCK", 997)
    rng = np.random.default_rng(0)
    values = rng.standard_normal(3000) * 10.0 ** rng.integers(-30, 30, 3000)
    note = '"two\r\nlines é"' if quoting else "é"
    text = "x,note\r\n" + "".join(f"{quoting}{v!r}{quoting},{note}\r\n" for v in values.tolist())
    chunks = list(read_chunks(save(text.encode("utf-16"))))
    assert len(chunks) > 10
    np.testing.assert_array_equal(joined(chunks).values, values)


@pytest.mark.parametrize(
    ("name", "column", "rows", "missing", "total", "start"),
    [
        ("eureka_manta.csv", "Temp.", 340, 0, 10260.82, "2006-07-26 05:00:00"),
        ("nivus_pcm4.txt", "T [°C]", 1065, 4, 9824.7, "2014-04-22 00:00:00"),
        ("ysi_exo_utf16.csv", "Temp °C", 10, 0, 9.471, "2020-02-23 12:47:41"),
    ],
)
def test_logger_exports(name, column, rows, missing, total, start):
    values, times, _ = read(shared(f"data/exports/{name}"), column)
    assert (len(values), np.isnan(values).sum()) == (rows, missing)
    assert np.nansum(values) == pytest.approx(total)
    assert times[0] == np.datetime64(start)
    assert (np.diff(times) > np.timedelta64(0)).all()


def test_npy_stays_mapped_and_loads_no_pandas(tmp_path):
    np.save(path := tmp_path / "a.npy", np.arange(9, dtype=np.int16))
    script = (
        "import sys; from shapewatch.connectors.files import read_chunks\n"
        f"[(values, _)] = read_chunks({str(path)!r})\n"
        "print(values.flags.owndata, values.dtype, 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"False",
        b"int16",
        b"False",
    ]


def test_a_mapped_npy_may_be_changed_but_not_its_file(tmp_path):
    np.save(path := tmp_path / "a.npy", THREE)
    [(values, _)] = read_chunks(path)
    assert values.flags.carray
    values[0] = 9
    assert np.load(path).tolist() == THREE


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_an_npy_larger_than_memory_is_mapped(tmp_path):
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    np.lib.format.open_memmap(path := tmp_path / "a.npy", "w+", float, (size,))[-1] = 7
    [(values, _)] = read_chunks(path)
    path.unlink()
    assert (len(values), values[-1]) == (size, 7)


def test_npy_tables_and_sentinels(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([[4, 7], [9, -200], [1, 3]]))
    np.testing.assert_array_equal(read_series(path, 2, missing=-200), [7, NAN, 3])
    with pytest.raises(ValueError, match="--column: 1, 2"):
        read_series(path)
    np.save(path, np.array([{}, 1]))
    with pytest.raises(ValueError, match="Python objects"):
        read_series(path)


def test_parquet(tmp_path):
    index = pd.DatetimeIndex(HOURS, tz="UTC").tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({"id": [1, 2, 3], "x": [0.1 + 0.2, None, 3], "site": "a"}, index)
    frame.to_parquet(path := tmp_path / "a.parquet")
    series = read_series(path)
    np.testing.assert_array_equal(series, [0.1 + 0.2, NAN, 3])
    np.testing.assert_array_equal(series.index, np.array(HOURS, "M8[ns]"))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Pump 7"], [], [None, "When", "Flow"]]:
        sheet.append(row)
    for hour, value in zip(HOURS, [1.234, None, 950], strict=True):
        sheet.append([None, datetime.datetime.fromisoformat(hour), value])
    book.save(path := tmp_path / "a.xlsx")
    series = read_series(path)
    np.testing.assert_array_equal(series, [1.234, NAN, 950])
    np.testing.assert_array_equal(series.index, np.array(HOURS, "M8[ns]"))
    with pytest.raises(ValueError, match="no sheet 'x', only 'Sheet', 'Data'"):
        read_series(path, sheet="x")


@pytest.fixture
def pipe(monkeypatch):
    """Make standard input a pipe, and return its other end."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as standard_input, os.fdopen(writing, "wb", 0) as other_end:
        monkeypatch.setattr(sys, "stdin", standard_input)
        yield other_end


@pytest.mark.parametrize(
    ("header", "row"), [("", "{}.5"), ("time;x\n", "2024-01-0{0} 10:00;{0},5")]
)
def test_an_open_pipe_yields_each_line_as_it_arrives(pipe, header, row):
    chunks = read_chunks("-")
    pipe.write(header.encode())
    with ThreadPoolExecutor(1) as thread, pipe:
        for number in (1, 2, 3):
            pipe.write(f"{row.format(number)}\n".encode())
            assert thread.submit(next, chunks).result(60).values.tolist() == [number + 0.5]


class Trickle(io.RawIOBase):
    """A pipe that never has more than one line at hand."""

    def __init__(self, data):
        self.lines = iter(data.splitlines(keepends=True))

    def read1(self, _):
        return next(self.lines, b"")


def trickled(text, warn=pytest.fail):
    request = Request(warn=warn)
    return joined(read_text(lines.Lines(Trickle(text.encode()), is_pipe=True), request))


@pytest.mark.parametrize("form", SAME_THREE)
def test_a_trickle_gives_the_points_of_the_file(form):
    assert trickled(SAME_THREE[form]).values.tolist() == THREE


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_come_back_from_a_file_and_from_a_pipe(save, seed):
    rng = random.Random(seed)
    count, digits = rng.choice([8, 40]), rng.choice([0, 1, 2, 6])
    values = [round(rng.gauss(0, 50), digits) if rng.random() > 0.1 else NAN for _ in range(count)]
    times = pd.date_range("2024-03-13 22:00", periods=count, freq="17min", unit="ns")
    columns = {"id": range(count), "when": times, "site": "north 2"}
    names = [name for name in columns if rng.random() < 0.5]
    names.insert(rng.randint(0, len(names)), "level")
    separator, mark = rng.choice([",.", ",,", ";.", ";,", "\t.", "\t,", "|."])
    text = rng.choice(["", "Pump report\n\n", "# made 2024-04-01\n"]) + pd.DataFrame(
        columns | {"level": values}
    ).to_csv(
        columns=names,
        index=False,
        sep=separator,
        decimal=mark,
        float_format=f"%.{digits}f",
        na_rep=rng.choice(["", "NA", "?"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
        date_format=rng.choice([None, "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"]),
    )
    for found in (read(save(text)), trickled(text, print)):
        np.testing.assert_array_equal(found[0], values, text)
        np.testing.assert_array_equal(found[1], times if "when" in names else None, text)


def test_a_full_pipe_gives_the_points_of_the_file(pipe, save):
    index = pd.date_range("2024-02-01", periods=20_000, freq="min")
    text = pd.Series(np.sin(np.arange(20_000)), index).to_csv(date_format="%d/%m/%Y %H:%M")
    writer = threading.Thread(target=lambda: (pipe.write(text.encode()), pipe.close()))
    writer.start()
    pd.testing.assert_series_equal(read_series("-"), read_series(save(text)))
    writer.join()


def test_a_live_pipe_asks_for_the_date_order_rather_than_wait_for_days(pipe, monkeypatch):
    monkeypatch.setattr(lines, "_PATIENCE", -1)
    pipe.write(b"time,x\n01/02/2024 10:00,1.5\n")
    with pytest.raises(ValueError, match=r"standard input: line 2.*--date-order"):
        next(read_chunks("-"))


def test_text_in_csv_output_cannot_become_a_formula():
    CsvWriter(text := io.StringIO(), ["query", "distance"]).write(
        {"query": name, "distance": -1.0} for name in ["=1+1", " @x", "\x1b[2J"]
    )
    assert text.getvalue().splitlines()[1:] == ["'=1+1,-1.0", "' @x,-1.0", "\\x1b[2J,-1.0"]
