from datetime import date, datetime

import pytest
from openpyxl import Workbook

from renal.patients.table import Entry, read_patients
from renal_core.errors import RenalError

EXPECTED = [
    Entry("007", None, 49.1, 1.76, "F", date(2024, 3, 25), {"Site": "Köln"}),
    Entry("010", None, None, 1.805, "M", date(2023, 2, 1), {"Site": ""}),
]
PLAIN = "id,age,height,sex,date,Site\n007,49.1,1.76,F,2024-03-25,Köln\n010,,1.805,M,2023-02-01,\n"
FORMS = {
    "plain": PLAIN,
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": PLAIN.replace("49.1", '"49,1"').replace("1.76", '"1,76"'),
    "tabs": PLAIN.replace(",", "\t"),
    "title and empty rows": "Patients, by id\n\n" + PLAIN.replace("\n", "\n,,,,,\n\n"),
    "letter case": PLAIN.replace("id,age,height,sex", "ID, Age ,HEIGHT,Gender").replace(
        "F", "female"
    ),
    "centimetres": PLAIN.replace("1.76", "176").replace("1.805", "180.5 cm"),
    "unit in the header": PLAIN.replace("height", "Height [mm]")
    .replace("1.76", "1760")
    .replace("1.805", "1805"),
    "day first": PLAIN.replace("2024-03-25", "25.03.2024").replace("2023-02-01", "1.2.23"),
    "month first": PLAIN.replace("2024-03-25", "3/25/2024 0:00").replace("2023-02-01", "2/1/2023"),
    "month names": PLAIN.replace("2024-03-25", "25-Mar-24").replace("2023-02-01", '"Feb 1, 2023"'),
    "DICOM and Excel dates": PLAIN.replace("2024-03-25", "20240325").replace("2023-02-01", "44958"),
    "a footnote": PLAIN + "Exported by the registry\n",
    "totals": PLAIN + "Total,49.1,3.565,,,\nMean,49.1,1.78,,,\n",
    "no end to the last line": PLAIN.strip(),
    "not available": PLAIN.replace("010,,", "010,N/A,"),
}


def read(tmp_path, text, encoding="utf-8", order=None):
    (tmp_path / "patients.csv").write_bytes(text.encode(encoding))
    return read_patients(tmp_path / "patients.csv", order)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(tmp_path, form):
    assert read(tmp_path, FORMS[form]).entries == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(tmp_path, encoding):
    assert read(tmp_path, PLAIN.replace("\n", "\r\n"), encoding).entries == EXPECTED


def test_a_workbook_keeps_the_zeros_that_it_shows(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    sheet.append(["Cohort"])
    sheet.append(["Scan ID", "Age (years)", "Height (cm)", "Sex", "Scan date", "Site"])
    sheet.append([7, 49.1, 176, "F", datetime(2024, 3, 25), "Köln"])
    sheet.append(["010", None, 180.5, "M", date(2023, 2, 1)])
    sheet["A3"].number_format = "000"
    workbook.save(tmp_path / "patients.xlsx")
    assert read_patients(tmp_path / "patients.xlsx").entries == EXPECTED


def test_an_ambiguous_date_needs_its_order(tmp_path):
    text = "id,date\na,01/02/2024\n"
    with pytest.raises(RenalError, match=r"line 2: the date '01/02/2024'.*--date-order"):
        read(tmp_path, text)
    days = [read(tmp_path, text, order=order).entries[0].date for order in ("dmy", "mdy")]
    assert days == [date(2024, 2, 1), date(2024, 1, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,weight\na,70\n", "found no header row"),
        ("id,height\na,68\n", "line 2: the height '68': name the unit"),
        ("id,height (m)\na,176\n", "nobody is 176 m tall"),
        ("id,age (months)\na,30\n", "a number of years"),
        ("id,sex\na,1\n", "write F, M or O"),
        ("id,date\na,March 2024\n", "year, month and day"),
        ("id,date\na,2024-13-01\n", "month must be in"),
        ("id,date\na,010224\n", "year, month and day"),
        ("id,height\na,1,76\n", "more cells than the header"),
        ("id,age\n", "no rows"),
        ("id,age,sex\na,4", "cut short: line 2"),
        ("id,age\n,40\n", "line 2 has no id"),
        ("id,age\na,40\nA,41\n", "two different rows"),
        ("id,date,study date\n", "could both be the date"),
    ],
)
def test_what_is_unclear_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(RenalError, match=message):
        read(tmp_path, text)


def test_an_id_that_was_saved_as_a_float_finds_its_scan(tmp_path):
    assert read(tmp_path, "id,age\n1001.0,40.0\n").find(["1001"]).age_years == 40


def test_a_patients_visits_are_told_apart_by_date(tmp_path):
    table = read(tmp_path, "Patient ID,date,age\nP1,2020-01-01,40\nP1,2022-01-01,42\n07,,50\n")
    assert table.find(["scan", "p1"], date(2022, 1, 1)).age_years == 42
    assert table.find(["P1"], date(2021, 1, 1)) is None
    assert table.find(["7"]) is None
