"""The page, in real Chromium."""

import base64
import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from support import column, run_job, save, staged, write_clip

from mask2camouflage.io import rle
from mask2camouflage.survey.pictures import decoded_masks

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """No page may raise an error, break its content policy, or ask another host for anything."""
    pages, faults = [], []

    def open_page(app, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(app.url) or faults.append(asked.url))
        page.goto(app.url)
        expect(page.locator(".tile, #welcome:visible").first).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def names(page):
    return page.locator(".tile .caption .grow")


def view(page, file):
    page.locator(".tile", has_text=file).click()
    expect(page.locator("#photo-name")).to_have_text(file)
    expect(page.locator("#photo-name")).to_be_visible()


def on_screen(page, x, y):
    """A point of a 64 x 48 photo."""
    box = page.locator("#picture").bounding_box()
    return box["x"] + x * box["width"] / 64, box["y"] + y * box["height"] / 48


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def masks(app, file, decisions):
    app.until(lambda: len(app.entry(file).decisions) == decisions)
    return decoded_masks(app.store, app.store.finds(app.entry(file)))


def test_filters_order_and_threshold(app, visit):
    page = visit(app)
    expect(names(page)).to_have_text(
        ["two.png", "one.png", "faint.png", "broken.jpg", "missed.png"]
    )
    expect(page.locator("#filters b")).to_have_text(["5", "2", "2", "1"])
    expect(page.locator(".tile .outline")).to_have_count(3)
    page.click("[data-filter=empty]")
    expect(names(page)).to_have_text(["faint.png", "missed.png"])
    page.fill("#threshold-slider", "0.3")
    expect(names(page)).to_have_text(["missed.png"])
    expect(page.locator("#summary")).to_contain_text("4 finds in 3 of 5 files")
    app.until(lambda: ("faint.png", "found") in column(app.folder, "file", "status"))
    page.fill("#search", "owl")
    expect(page.locator("#no-match")).to_contain_text("No file has that name")
    page.click("#show-all")
    page.select_option("#sort", "doubt")
    expect(names(page).first).to_have_text("faint.png")
    page.route("**/api/photo", lambda route: route.fulfill(status=500, json={"error": "no disk"}))
    view(page, "missed.png")
    expect(page.locator("#unreadable")).to_contain_text("no disk")
    page.unroute("**/api/photo")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#unreadable")).to_contain_text("cannot be read")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_large_folder_has_few_tiles_and_sorts_by_time(app, visit):
    first = app.entry("one.png")
    for n in range(300):
        place = first.place._replace(within=f"{n}.png")._asdict()
        outcome = first.outcome._replace(taken=f"2026-05-01T10:{n // 60:02}:{n % 60:02}")._asdict()
        app.store.append({"entry": f"{n:016}", "name": str(n), "place": place, "outcome": outcome})
    page = visit(app)
    page.select_option("#sort", "newest")
    expect(names(page).first).to_have_text("299.png")
    page.locator("#gallery").evaluate("gallery => gallery.scrollTo(0, 1e6)")
    expect(names(page).last).to_have_text("two.png")  # Those with no time come last.
    assert names(page).count() < 40


def test_checking_from_the_keyboard_survives_a_restart(app, serve, visit):
    page, markup = visit(app), "<img src=x onerror=alert(1)>"
    page.keyboard.press("c")
    expect(page.locator("#finds .find")).to_have_count(2)
    page.keyboard.press("o")
    expect(page.locator("#shapes .outline").first).to_be_hidden()
    page.keyboard.press("o")
    page.keyboard.press("n")
    page.keyboard.insert_text(markup)
    page.keyboard.press("Enter")
    page.keyboard.press("x")
    expect(page.locator("#verdict")).to_have_text("Checked")
    expect(page.locator("#finds .grow")).to_have_text([markup])
    for key, following in (("Enter", "one.png"), ("e", "faint.png"), ("z", "one.png")):
        page.keyboard.press(key)
        expect(page.locator("#photo-name")).to_have_text(following)
    expect(page.locator("#finds .find")).to_have_text([re.compile("moth60%")])
    page.keyboard.press("Enter")
    expect(page.locator("#photo-name")).to_have_text("faint.png")
    app.until(lambda: app.entry("one.png").checked)
    faint = app.entry("faint.png").id
    app.close()
    assert column(app.folder, "file", "class", "checked", name="objects") == [
        ("one.png", "moth", "yes"),
        ("two.png", markup, "yes"),
    ]
    expect(page.locator("#offline")).to_be_visible()
    page.keyboard.press("e")
    expect(page.locator("#toast")).to_contain_text("Not saved for faint.png")
    expect(page).to_have_url(f"{app.url}#{faint}")
    with page.expect_event("load"):
        serve(port=urlsplit(app.url).port)
    expect(page.locator("#photo-name")).to_have_text("faint.png")
    page.keyboard.press("Escape")
    page.keyboard.press("u")
    expect(names(page)).to_have_text(["faint.png", "missed.png"])


def test_box_brush_and_eraser(app, visit):
    page = visit(app)
    view(page, "missed.png")
    page.keyboard.press("b")
    drag(page, (22, 15), (38, 30))
    expect(page.locator("#finds .find")).to_have_count(1)
    (boxed,) = masks(app, "missed.png", 1)
    assert boxed.sum() == boxed[16:28, 24:36].sum() == 144

    page.keyboard.press("p")
    drag(page, (36, 20), (50, 20))
    page.keyboard.press("r")
    drag(page, (28, 10), (28, 32))
    (mended,) = masks(app, "missed.png", 3)
    assert mended[20, 36:50].all() and not mended[:, 28].any() and mended[16:28, 24].all()
    page.keyboard.press("z")
    assert masks(app, "missed.png", 2)[0][16:28, 28].all()

    page.keyboard.press("b")
    drag(page, (4, 30), (16, 42))
    expect(page.locator("#toast")).to_contain_text("sees nothing")
    expect(page.locator("#hint")).to_contain_text("new animal")
    drag(page, (6, 34), (14, 34))
    drag(page, (10, 34), (10, 40))
    _, drawn = masks(app, "missed.png", 4)
    assert drawn[34, 6:14].all() and drawn[34:40, 10].all() and not drawn[:, 20:].any()
    assert not page.locator("#toast.warning").count()


def test_the_pages_masks_agree_with_pycocotools_and_the_canvas(serve, visit):
    page, rng = visit(serve()), np.random.default_rng(0)
    script = """async ([text, height, width]) => {
        const mask = new (await import("./mask.js")).Mask(width, height, text);
        const canvas = new OffscreenCanvas(width, height).getContext("2d");
        canvas.fill(new Path2D(mask.path()), "evenodd");
        const pixels = canvas.getImageData(0, 0, width, height).data.filter((_, n) => n % 4 === 3);
        const counts = mask.counts();
        mask.stroke({ x: 5.2, y: 3.9 }, { x: 5.2, y: 3.9 }, 4.5, true);
        mask.stroke({ x: 5.2, y: 3.9 }, { x: 5.2, y: 3.9 }, 2.3, false);
        return [[...pixels], counts, mask.counts()];
    }"""
    for share, size in ((0, (5, 7)), (1, (9, 4)), (0.5, (23, 31)), (0.98, (70, 9)), (0.5, (1, 9))):
        mask = rng.random(size) < share
        pixels, *counts = page.evaluate(script, [rle.encode(mask)["counts"], *size])
        same, painted = (
            rle.decode(rle.from_segmentation({"size": size, "counts": c}, *size)) for c in counts
        )
        rows, columns = np.indices(size) + 0.5
        distance = np.hypot(columns - 5.2, rows - 3.9)
        assert np.array_equal(np.reshape(pixels, size) > 127, mask) and np.array_equal(same, mask)
        assert np.array_equal(painted, (mask | (distance < 4.5)) & (distance > 2.3))


def test_dropping_stopping_and_continuing(serve, card, visit):
    app = serve()
    page = visit(app)
    page.keyboard.press("m")
    page.check("[value=gated]")
    page.fill("[name=smallest]", "25")
    page.keyboard.press("Enter")
    photo = (card / "one.png").read_bytes()
    files = {f"<b>{n}.png": base64.b64encode(photo + bytes([n])).decode() for n in range(12)}
    script = """files => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of Object.entries(files)) {
            const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
            dataTransfer.items.add(new File([bytes], name));
        }
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(script, files | {"notes.txt": ""})
    app.permits.release()
    expect(page.locator("#job-text")).to_contain_text("1 of 12 files done")
    expect(page.locator("#job-text")).to_contain_text("notes.txt")
    expect(names(page)).to_have_text(["<b>0.png"])
    page.click("#job-stop")
    expect(page.locator("#job-text")).to_contain_text("Stopping")
    app.permits.release(100)
    expect(page.locator("#job-text")).to_contain_text("Stopped after")
    assert len(app.rows()) < 12
    page.click("#job-resume")
    expect(page.locator("#job-text")).to_contain_text("Looked at 12 files")
    assert len(app.rows()) == 12 and app.loaded == [("gated", 25)]


def test_a_result_folder_within_a_chosen_folder_is_left_out(serve, card, visit, tmp_path):
    chosen = tmp_path / "chosen"
    (chosen / "out" / "overlays").mkdir(parents=True)
    (chosen / "out" / "predictions.json").write_text("{}")
    for number, name in enumerate(["a.png", "out/overlays/a.png"]):
        (chosen / name).write_bytes((card / "one.png").read_bytes() + bytes([number]))
    app = serve()
    page = visit(app)
    page.set_input_files("#folder-chooser", chosen)
    expect(page.locator("#job-text")).to_contain_text("Looked at 1 file")
    assert len(app.rows()) == 1


def test_an_edited_table_is_noted_and_the_current_one_downloads(app, visit):
    (app.folder / "photos.csv").write_text("my notes")
    app.call("decide", **app.seen("one.png"), action="empty")
    page = visit(app)
    expect(page.locator("#notes")).to_contain_text("photos (new).csv")
    page.click("#notes-dismiss")
    expect(page.locator("#notes")).to_be_hidden()
    page.keyboard.press("t")
    page.click("#write-export")
    expect(page.locator("#export-dialog .answer")).to_contain_text("Written to")
    assert list(app.folder.glob("exports/megadetector/*.json"))
    with page.expect_download() as download:
        page.click("[href$='photos.csv']")
    assert download.value.path().read_bytes() == (app.folder / "photos (new).csv").read_bytes()


def test_a_clips_track_is_judged_as_one(serve, tmp_path, visit):
    frames = [staged(), *(staged((8 + 2 * n, 12, 16, 0.7 + 0.1 * n)) for n in range(3))]
    run_job(tmp_path / "out", write_clip(tmp_path / "in" / "clip.mp4", frames))
    app = serve()
    view(page := visit(app), "clip.mp4")
    expect(page.locator("#frame-time")).to_contain_text("frame 3")
    page.fill("#frame-slider", "0")
    expect(page.locator("#shapes .outline")).to_have_count(0)
    page.click("#play")
    expect(page.locator("#frame-time")).to_contain_text("frame 3")
    page.keyboard.press("a")
    expect(page.locator("#verdict")).to_have_text("Checked")
    assert len(app.store.counted(app.entry("clip.mp4"))) == 1


def test_on_a_tablet_with_the_card_gone(app, card, tmp_path, visit):
    card.rename(tmp_path / "moved")
    save(card / "two.png", staged(seed=7))
    page = visit(app, viewport={"width": 768, "height": 1024}, has_touch=True)
    page.locator(".tile").first.tap()
    page.locator("#gone button").tap()
    page.fill("[name=folder]", str(tmp_path / "moved"))
    page.keyboard.press("Enter")
    expect(page.locator("#locate-dialog")).to_contain_text("None still missing")
    page.locator("#locate-dialog [data-close]").tap()
    expect(page.locator("#picture img")).to_have_attribute("src", re.compile("full"))
    for button in page.locator("#viewer button:visible").all():
        expect(button).to_be_in_viewport(ratio=1)

    page.touchscreen.tap(*on_screen(page, 45, 29))
    expect(page.locator("#finds [aria-current=true]")).to_contain_text("70%")
    page.locator("[data-command=brush]").tap()
    before, touch = page.locator("#picture").bounding_box(), page.context.new_cdp_session(page)
    for kind, places in (
        ("Start", [350]),
        ("Start", [350, 400]),
        ("Move", [325, 425]),
        ("End", []),
    ):
        points = [{"x": x, "y": 400, "id": n} for n, x in enumerate(places)]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page.locator("#zoom-level")).not_to_have_text("Fit")
    assert page.locator("#picture").bounding_box()["width"] > 1.4 * before["width"]
    page.locator("[data-command=reject]").tap()
    expect(page.locator("#finds .find")).to_have_count(1)
    assert sum(len(entry.decisions) for entry in app.store.entries()) == 1  # No stroke was kept.
