"""The start page and those after it, in a real browser."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from app.site.forms import input_names
from tests.conftest import ROOT
from tests.service.conftest import KEY

ODD = "<script>it's `x`</script>"
SLOW = 90_000


def upload(page, content, name="lives.csv"):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})
    page.get_by_role("button", name="Read the table").or_(
        page.get_by_role("button", name="Predict for the file")
    ).click()


def test_on_a_phone_with_a_key_a_spreadsheet_becomes_a_checked_model_and_predictions(start, page):
    service, engel = (
        start("--workers", 2, bootstrap_key=KEY, root_path="/stats"),
        pd.read_csv(ROOT / "examples/engel.csv"),
    )
    page.set_viewport_size({"width": 360, "height": 700})

    def fits_the_screen():
        return page.evaluate("document.documentElement.scrollWidth") <= 360

    assert service.http.get("/").headers["www-authenticate"].startswith("Basic")
    page.goto(f"{service.url}/stats/")
    upload(page, (ROOT / "examples/engel.xlsx").read_bytes(), "engel.xlsx")
    expect(page.get_by_text("235 rows")).to_be_visible(timeout=SLOW)
    assert fits_the_screen()
    page.get_by_label("What is to be explained?").focus()
    for key in ("f", "Tab", "Space"):  # The response, and the first column as a term.
        page.keyboard.press(key)
    page.get_by_label("A name").fill("food in 1857")
    page.keyboard.press("Enter")
    expect(page.get_by_text("this is the one suggested")).to_be_visible(timeout=SLOW)
    expect(page.locator("code")).to_have_text("food ~ income")
    assert fits_the_screen()
    page.get_by_role("link", name="Check it in the report").click(timeout=SLOW)
    expect(page.get_by_text("Do the checks pass?")).to_be_visible(timeout=SLOW)

    page.goto(f"{service.url}/stats/?name=food in 1857")
    page.get_by_role("link", name="food in 1857").click()
    page.get_by_role("link", name="Predict").click()
    upload(page, engel[:30].assign(serial=range(30)).to_csv(index=False).encode())
    expect(page.get_by_text("the first 20 of 30 rows")).to_be_visible(timeout=SLOW)
    assert fits_the_screen()
    with page.expect_download(timeout=SLOW) as download:
        page.get_by_role("link", name="Excel").click()
    found = pd.read_excel(download.value.path(), engine="openpyxl")
    assert (download.value.suggested_filename, found["serial"].tolist()) == ("predictions.xlsx", list(range(30)))
    assert found["food"].between(found["interval_lower"], found["interval_upper"]).mean() > 0.8
    assert all(url.startswith((f"{service.url}/stats/", "data:")) for url in page.requested)


def test_errors_stand_beside_their_fields_text_stays_text_and_the_request_shown_works(plain_service, page):
    def error_of(label):
        return page.locator("#" + page.get_by_label(label).get_attribute("aria-describedby").replace(".", r"\."))

    hours = np.arange(1.0, 13) * 100
    table = pd.DataFrame(
        {"hours": hours, ODD: ["a", "b"] * 6, "end": ["broke", "broke", "ran"] * 4, "at": "01/02/2024"}
    )
    page.goto(plain_service.url)
    upload(page, content := table.to_csv(index=False).encode())
    expect(error_of("Order of dates")).to_contain_text("01/02/2024")
    page.get_by_label("Order of dates").select_option("dmy")
    upload(page, content)
    page.get_by_label("What is to be explained?").select_option("hours")
    page.get_by_label(ODD, exact=True).check()
    page.get_by_label("which column says").select_option("end")
    page.get_by_text("Choose the family").click()
    page.get_by_label("Family").fill("exponentail")
    page.keyboard.press("Enter")
    expect(error_of("Family")).to_contain_text("'exponential'")
    page.get_by_label("Family").fill("exponential")
    page.keyboard.press("Enter")
    expect(error_of("Which value there")).to_contain_text("'broke', 'ran'", timeout=SLOW)
    expect(page.get_by_label("Which value there")).to_be_focused()
    page.keyboard.type("broke\n")
    expect(page.locator("li")).to_contain_text(ODD, timeout=SLOW)
    _, url, *_, body = shlex.split(page.locator("pre").text_content())
    assert plain_service.http.post(url, json=json.loads(body)).json()["result"]["n"] == 12

    page.get_by_role("link", name="Predict").click()
    page.get_by_label(ODD, exact=True).select_option("a")
    page.get_by_label("percentile").fill("ten")
    page.keyboard.press("Enter")
    expect(error_of("percentile").locator(".error")).to_be_visible()
    page.get_by_label("percentile").fill("10")
    page.keyboard.press("Enter")
    mean = hours[::2].sum() / 4  # The time on test, over the failures.
    expect(page.locator("dd").last).to_contain_text(f"{-mean * np.log(0.9):.4g} (")
    assert page.locator("script").count() == 0


def test_a_job_that_waits_shows_progress_and_can_be_cancelled(start, page):
    service = start("--workers", 0)
    job = service.post("/v1/fits", {"data": {"columns": {"y": [1, 2, 4]}}, "formula": "y ~ 1", "family": "gamma"})
    page.goto(f"{service.url}/pages/models/{job['id']}")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("link", name="Change the model").click()
    expect(page.get_by_label("Formula")).to_have_value("y ~ 1")
    assert "its status is cancelled" in service.http.get(f"/pages/models/{job['id']}/predictions").text
    assert service.http.get(f"/pages/tables/{job['spec']['dataset_id']}?like=../families").status_code == 404


@pytest.mark.parametrize(("formula", "asked"), [("y ~ `?`", ["?"]), ("y ~ .", ["?", "x"])])
def test_a_prediction_asks_for_the_formulas_columns_whatever_their_names(formula, asked):
    assert input_names({"formula": formula, "family": "gamma", "dataset_id": "d"}, ["y", "?", "x"]) == asked
