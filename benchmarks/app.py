"""Time the app in Chromium on a folder of 10,000 photos: opening it, and moving to the next.

The default model looks at a few synthetic scenes, and the folder's other photos are links to those,
each with an entry and addresses of its own. So neither the browser nor the server has them cached.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from mask2camouflage import Predictor
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.survey.entries import file_stamp
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.job import Job

SCENES = 12  # More than the server keeps open.
SIZE = (4000, 3000)

GALLERY_SHOWN = """() => {
    const images = [...document.querySelectorAll(".tile img")];
    return images.length && images.every((image) => image.naturalWidth) && performance.now();
}"""
# From a key to the end of the first frame that is drawn with the next photo and its outlines.
TIME_KEY = """key => new Promise((resolve) => {
    const start = performance.now();
    const position = document.getElementById("position");
    const before = position.textContent;
    new MutationObserver((_, waiting) => {
        if (position.textContent === before) return;
        waiting.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    }).observe(position, { childList: true });
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def fill(folder: Path, photos: int) -> None:
    (card := folder / "card").mkdir(parents=True)
    for seed in range(SCENES):
        scene = Image.fromarray(make_scene(seed, objects=seed % 3)[0])
        scene.resize(SIZE).save(card / f"scene_{seed}.jpg", quality=92)
    store = open_results(folder / "out", create=True)
    Job(Predictor(), store).run(collect([card]))
    copies = list(zip(range(photos - SCENES), cycle(store.entries())))
    for number, entry in copies:
        os.link(entry.place.path, card / f"IMG_{number:05}.jpg")
    for number, entry in copies:
        name = f"IMG_{number:05}"
        place = entry.place._replace(within=f"{name}.jpg", stamp=file_stamp(card / f"{name}.jpg"))
        fields = {"place": place._asdict(), "outcome": entry.outcome._asdict()}
        store.append({"entry": f"{number:016x}", "name": name} | fields)


def time_keys(page: Page, label: str, key: str, pause: float, presses: int) -> None:
    times = []
    for _ in range(presses):
        page.wait_for_timeout(1000 * pause)
        times.append(page.evaluate(TIME_KEY, key))
    print(f"{label}: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")


def measure(page: Page, out: Path, presses: int) -> None:
    line = [sys.executable, "-m", "mask2camouflage", "app", str(out), "--no-browser", "--port", "0"]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            (url,) = re.findall(r"http://\S+", server.stdout.readline())
            print(f"from the command to its address: {time.perf_counter() - start:.2f} s")
            page.goto(url, wait_until="commit")
            shown = page.wait_for_function(GALLERY_SHOWN).json_value()
            print(f"from the address to the gallery, with its pictures: {shown / 1000:.2f} s")
            print(page.inner_text("#summary"))
            page.select_option("#sort", "name")
            page.locator(".tile").first.click()
            page.wait_for_selector("#picture img")
            time_keys(page, "next photo, after a second", "ArrowRight", 1, presses)
            time_keys(page, "next photo, at once", "ArrowRight", 0, presses)
            time_keys(page, "confirm and next photo, after a second", "Enter", 1, presses)
            time_keys(page, "the same, while tables are written", "Enter", 2.3, presses)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--presses", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the photos for reruns")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        folder = args.keep or Path(scratch)
        if not (folder / "out").exists():
            fill(folder, args.photos)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        measure(page, folder / "out", args.presses)


if __name__ == "__main__":
    main()
