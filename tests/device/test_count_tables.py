from datetime import date, datetime

import numpy as np
import openpyxl
import pytest

from edgepollen.errors import SettingError
from edgepollen.spreadsheets.counts import read_counts
from edgepollen.taxa.plants import in_season, region_of

CLEAN = "date,Betula,Poaceae\n2027-04-12,1250.5,0\n2027-04-13,NA,3\n"
AS_SAVED = {
    "clean": CLEAN.encode(),
    "german": "Pollenfalle München;;\n\nDatum;Birke (Betula);Gramineae\n;Pollen/m³;Pollen/m³\n"
    "12.04.2027;1.250,5;0\n13.04.2027;;3\nTotal;1.250,5;3\n;;\n".encode("cp1252"),
    "unicode text": "Date\tBirch\tGrasses\r\n4/12/27\t1250,5\t0\r\n4/13/27\t-\t3\r\n".encode(
        "utf-16"
    ),
    "excel": "\ufeffsep=,\nYear,2027\nDay,Betula spp. (grains/m3),Grass pollen,Notes\n"
    '"Mon, 12 Apr 2027","1,250.5",0,\n"Tue, 13 Apr 2027",-999,3,rain\n'.encode(),
    "r": b'"","date","Betula","Poaceae"\r"1",2027/04/13,NA,3\r"2",2027/04/12,1250.5,0\r',
    "on its side": b"Taxon,12/04/2027,13/04/2027\nBetula,1250.5,NA\nPoaceae,0,3\n",
    "export": b"date,Betula,Poaceae,unknown,total,coverage\n2027-04-12,1250.5,0,1,1251.5,1\n"
    b"2027-04-13,NA,3,0,3,0.9\n2027-04-14,NA,NA,NA,NA,0\n",
    "hourly": b"date,Betula,Poaceae\n2027-04-12 00:00:00+02:00,1250,0\n"
    b"2027-04-12 12:00:00+02:00,1251,0\n2027-04-13 00:00:00+02:00,NA,2\n"
    b"2027-04-13 12:00:00+02:00,7,4\n",
    "slide": b"period,start,end,taxon,count,per_m3,low,high,read_mm2\n"
    b"day,2027-04-12 09:00+02:00,2027-04-13 09:00+02:00,Betula,90,1250.5,1,2,3\n"
    b"day,2027-04-13 09:00+02:00,2027-04-14 09:00+02:00,Betula,NA,NA,NA,NA,3\n"
    b"day,2027-04-13 09:00+02:00,2027-04-14 09:00+02:00,Poaceae,1,3,1,2,3\n"
    b"two hours,2027-04-12 09:00+02:00,2027-04-12 11:00+02:00,Betula,9,77,1,2,3\n",
}


def by_day(tmp_path, content):
    (path := tmp_path / "trap.csv").write_bytes(content)
    return read_counts(path).by_day()


def assert_as_clean(starts, table):
    assert [start.date() for start in starts] == [date(2027, 4, 12), date(2027, 4, 13)]
    assert [(t.name, t.group) for t in table.taxa] == [("Betula", "tree"), ("Poaceae", "grass")]
    np.testing.assert_array_equal(table.amounts, [[1250.5, 0], [np.nan, 3]])


@pytest.mark.parametrize("kind", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(kind, tmp_path):
    assert_as_clean(*by_day(tmp_path, AS_SAVED[kind]))


def test_a_workbook_is_read_from_the_sheet_that_has_the_counts(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these counts"])
    sheet = book.create_sheet()
    sheet.append([None, "The roof"])
    sheet.append([None, "Date", "Birch", "Poaceae"])
    sheet.append([None, datetime(2027, 4, 12), 1250.5, 0])
    sheet.append([None, datetime(2027, 4, 13), None, 3])
    book.save(tmp_path / "trap.xlsx")
    assert_as_clean(*read_counts(tmp_path / "trap.xlsx").by_day())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,Betula\n03/04/2027,1\n04/04/2027,2", "ambiguous: it may be 3 April 2027 or 4 March"),
        ("date,Betula\n2027-04-12,1\n2027-04-31,2", "'2027-04-31' is no date"),
        ("date,Betula\n2027-04-12,1\n2027-04-12,2", "there twice"),
        ("date,Betula\n2027-04-12,1\n2027-04-13,l2", "Betula, 2027-04-13: 'l2' is no count"),
        ("date,Betula\n2027-04-12,1\n2027-04-13,-4", "'-4' is no count"),
        ("date;Betula\n2027-04-12;1.250", "decimals or thousands"),
        ("date,Betula,betula\n2027-04-12,1,2", "two columns"),
        ("2027-04-12,1,2", "no row names the taxa"),
        ("", "empty"),
        ("PK\3\4", "no Excel workbook"),
        ("pollen,location,from,value\nPinus,A,2027-04-12,1\nPinus,B,2027-04-12,2", "one place"),
    ],
)
def test_what_cannot_be_read_one_way_gets_a_message(content, message, tmp_path):
    with pytest.raises(SettingError, match=message):
        by_day(tmp_path, content.encode())


def test_the_calendar_suggests_by_region_month_and_size():
    def names(*facts):
        return [taxon.name for taxon in in_season(*facts)]

    assert "corylus" in names(region_of("Europe/Berlin"), [2, 2, 1], 25)
    assert names(region_of("Europe/Berlin"), [5, 6], 60)[0] in ("pinus", "secale")
    assert "olea" in names(region_of("Europe/Madrid"), [5, 6], 22)
    assert names("north", [12], 25) == []
    assert region_of("Asia/Tokyo") is None
