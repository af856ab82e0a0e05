"""Pictures, reports and the docs page, the last two in a real browser."""

import io
import re
from typing import get_args
from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

from app.routes.pictures import FitPicture
from app.web.examples import UPLOADED
from tests.conftest import ROOT
from tests.service.conftest import KEY, TABLE, fit

ODD = "<script>$x$ & y</script>"


@pytest.fixture(scope="module")
def odd_fit(plain_service):
    dataset = plain_service.upload(TABLE.replace(b'"x"', f'"{ODD}"'.encode()))["id"]
    return fit(
        plain_service, dataset_id=dataset, formula=f"y ~ `{ODD}` + g", censoring={"type": "right", "event": "event"}
    )


@pytest.mark.parametrize("name", get_args(FitPicture))
def test_each_picture_of_a_fit_is_sound_svg_with_its_text_intact(plain_service, odd_fit, name):
    if needs_totals := name in ("lift", "observed_expected"):
        odd_fit = fit(plain_service, dataset_id=odd_fit["spec"]["dataset_id"], formula=odd_fit["spec"]["formula"])
    wider = {
        "smooths": {"formula": f"y ~ s(`{ODD}`)"},
        "random_effects": {"formula": f"y ~ (`{ODD}` | g)"},
        "path": {"formula": f"y ~ `{ODD}`", "penalty": {"type": "lasso"}},
    }
    if name in wider:
        odd_fit = fit(plain_service, dataset_id=odd_fit["spec"]["dataset_id"], **wider[name])
    query = {"column": ODD} if needs_totals and name != "lift" else {}
    svg = ElementTree.fromstring(
        plain_service.http.get(f"/v1/fits/{odd_fit['id']}/plots/{name}.svg", params=query).content
    )
    words = [node.text for node in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert len(words) > 5
    assert any(ODD[:15] in word for word in words) == (
        name in ("coefficients", "effects", "profile", "observed_expected", "centiles", "life_stress", *wider)
    )


@pytest.mark.parametrize("table", [TABLE, b"y\n1\n1.0000000000000002\n", b"y\n1e-320\n2e-320\n"], ids=range(3))
@pytest.mark.parametrize("name", ["box", "histogram"])
def test_pictures_of_a_dataset_as_png(plain_service, table, name):
    content = plain_service.http.get(f"/v1/datasets/{plain_service.upload(table)['id']}/plots/{name}.png").content
    assert len(Image.open(io.BytesIO(content)).getcolors(10**6)) > 20


def test_a_report_opens_with_a_key_and_needs_no_network(start, page):
    service = start("--workers", 2, bootstrap_key=KEY)
    service.http.headers["X-API-Key"] = KEY
    dataset = service.upload(TABLE.replace(b'"x"', f'"{ODD}"'.encode()))["id"]
    job = service.run(
        "/v1/comparisons", {"dataset_id": dataset, "formula": f"y ~ `{ODD}`", "families": ["weibull", "maxwell"]}
    )
    page.goto(url := f"{service.url}/v1/comparisons/{job['id']}/report", timeout=120_000)
    expect(page.locator("li").first).to_contain_text(f"more in {ODD}, y is")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
    assert ({own for own in page.requested if not own.startswith("data:")}, page.locator("script").count()) == (
        {url},
        0,
    )


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 680)])
def test_a_report_fits_a_phone_and_a_sheet_of_paper_with_its_intervals_in_view(plain_service, page, media, width):
    name = "a_very_long_name_for_a_column_that_has_no_spaces_in_it"
    dataset = plain_service.upload(TABLE.replace(b'"x"', name.encode()))["id"]
    request = {"dataset_id": dataset, "formula": f"y ~ {name} * g", "families": ["inverse_exponential", "weibull"]}
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.goto(
        f"{plain_service.url}/v1/comparisons/{plain_service.run('/v1/comparisons', request)['id']}/report",
        timeout=120_000,
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = [cell.bounding_box() for cell in page.locator(".interval").all()]
    assert [box["x"] + box["width"] <= width for box in boxes] == [True] * 7
    assert page.locator("figcaption").count() == page.locator("img").count()


def test_the_docs_page_works_offline_and_leads_from_a_file_to_a_fit(plain_service, page):
    def opened(name):
        route = page.locator(f"#operations-{name}")
        route.locator(".opblock-summary").click()
        route.get_by_role("button", name="Try it out").click()
        return route

    def answer(route):
        with page.expect_response("**/v1/**", timeout=40_000) as sent:
            route.get_by_role("button", name="Execute").click()
        return sent.value.json()

    page.goto(f"{plain_service.url}/docs")
    (route := opened("Datasets-upload_dataset")).locator("input[type=file]").set_input_files(
        ROOT / "examples/engel.csv"
    )
    dataset_id = answer(route)["id"]
    (route := opened("Fits-create_fit")).locator(".opblock-section-request-body .examples-select select").select_option(
        "uploaded_table"
    )
    body = route.locator("textarea")
    expect(body).to_have_value(re.compile(UPLOADED))
    body.fill(body.input_value().replace(UPLOADED, dataset_id))
    assert answer(route)["result"]["n"] == 235
    assert all(url.startswith((plain_service.url, "data:", "blob:")) for url in page.requested)
