"""The review page, in a real browser. These need Chrome or Chromium, and its chromedriver on the PATH."""

import io
import os
import secrets
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pandas as pd
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from fslkit import Classifier, list_pictures

pytestmark = pytest.mark.slow
FLAGS = "--headless --disable-gpu --disable-quic --disable-background-networking --window-size=1280,900"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
KERNEL_IS_READY = """
const kernel = jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel;
return kernel?.status === "idle" && kernel.connectionStatus === "connected"
    && !document.getElementById("jupyterlab-splash");
"""
MARKUP = "</script><img src=x onerror=document.title='run'><!--{data}"


@pytest.fixture(scope="module")
def chrome():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox does not start for root
    for flag in [*FLAGS.split(), "--no-sandbox"] if as_root else FLAGS.split():
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser, folder):
        self.browser, self.file, self.downloads = browser, folder / "review.html", folder / "downloads"
        where = {"behavior": "allow", "downloadPath": str(self.downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", where)

    def open(self):
        self.browser.get(self.file.as_uri())
        self.wait("nav .group")

    def reload(self):
        self.browser.refresh()
        self.wait("nav .group")

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def click(self, selector, index=0):
        self.all(selector)[index].click()

    def texts(self, selector, part="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one[arguments[1]])"
        return self.browser.execute_script(script, selector, part)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def download(self, kind):
        file = self.downloads / f"{kind}.csv"
        file.unlink(missing_ok=True)
        self.click(f"#{kind}")
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: file.exists() and file.stat().st_size)
        return answers_in(file)

    def wait(self, selector):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.all(selector))[0]

    def shown(self):
        return dict(zip(self.texts(".name", "title"), self.texts(".label")))


def answers_in(file):
    return dict(pd.read_csv(file)[["path", "label"]].dropna().values)


@pytest.fixture
def page(chrome, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Page(chrome, tmp_path)
    assert chrome.get_log("browser") == []  # no error in the script, and no attempt to fetch anything


def test_mouse_keys_reload_and_back_to_the_command(page, fslkit, job, model):
    command = ["classify", "support", "queries", *model, "--review", "review.html", "--csv", "labels.csv"]
    fslkit(*command)
    table = pd.read_csv("labels.csv", index_col="path")
    page.open()
    paths, seconds = page.texts(".name", "title"), [text[3:] for text in page.texts(".second")]
    labels = page.texts("select", "value")
    assert len(paths) == 10 and all(
        page.texts(".photo", "naturalWidth") + page.texts(".nearest img", "naturalWidth")
    )
    assert {name[:-6] for name in page.texts(".nearest span span")} <= {"=cmd", "café, $x$", "図"}

    page.press(Keys.ENTER, "s", "1", "0", "n", 'Ours; "new"', Keys.ENTER, "4", "3", "u")
    page.click(".confirm", 6)
    page.click(".second", 7)
    Select(page.all("select")[8]).select_by_index(3)
    page.press(Keys.ARROW_RIGHT, "2", Keys.DELETE)
    new = 'Ours; "new"'
    given = [labels[0], seconds[1], "=cmd", "none of these", new, None, labels[6], seconds[7], new]
    expected = {path: label.replace("=", "'=") for path, label in zip(paths, given) if label}
    page.press("g", Keys.ENTER * 12)
    page.reload()
    assert page.texts("#title") == ["Random sample"]
    assert page.download("corrections") == expected
    assert page.download("checks") == table["label"].to_dict() | expected

    report = fslkit(*command, "--corrections", "downloads/corrections.csv", "--check", "downloads/checks.csv")
    assert pd.read_csv("labels.csv", index_col="path")["label"][list(expected)].to_dict() == expected
    assert 'New classes: Ours; "new".' in report and " of 12 right" in report and "With 8 corrected" in report
    page.browser.execute_script("localStorage.clear()")  # as in another browser
    page.open()
    page.press(Keys.ENTER)
    assert len(second := page.download("corrections")) == 9 and second.items() > expected.items()


def test_photos_of_one_name_show_their_folders(page, frozen, job):
    twins = [photo.rename(photo.with_name("a.png")) for photo in list_pictures("queries")[::4]]
    Classifier(frozen).fit("support").label(twins).review(page.file)
    page.open()
    assert sorted(page.texts(".name")) == ["=cmd/a.png", "café, $x$/a.png", "図/a.png"]


def test_a_newer_csv_wins_over_what_the_browser_kept(page, frozen, job):
    fitted = Classifier(frozen).fit("support")
    fitted.label("queries").review(page.file)
    page.open()
    page.press("1")
    (path,) = page.download("corrections")
    fitted.correct([path], ["図"]).label("queries").review(page.file)
    page.open()
    assert page.download("corrections") == {path: "図"}


def test_names_stay_text(page, frozen, job):
    names = ["=1+1.png", "a&amp;b #1 100%, 'x'.png"] + ([] if os.name == "nt" else ['<b>"\n\\.png'])
    for photo, name in zip(list_pictures("queries"), names):
        photo.rename(name)
    classes = [MARKUP, "__proto__", "constructor"]
    fitted = Classifier(frozen).fit("support", classes * 2)
    fitted.label(names).review(page.file)
    page.open()
    assert sorted(page.texts(".name")) == sorted(names) and page.texts("nav .title")[2:5] == classes
    links = {unquote(link) for link in page.texts(".name", "href")}
    assert links == {unquote(Path(name).absolute().as_uri()) for name in names}
    page.press("1" * len(names))
    assert not any(path.startswith("=") for path in page.download("corrections"))
    assert page.browser.title == "Review the labels" and not page.all("img[src=x], .name b")
    assert set(fitted.correct(page.downloads / "corrections.csv").predict(names)) == {MARKUP}


def test_ten_thousand_photos_come_a_page_at_a_time_with_the_least_sure_first(page, frozen, job, monkeypatch):
    labelling = Classifier(frozen).fit("support").label("queries")
    one = labelling.photos[0]._replace(label="図")
    photos = [
        one._replace(source=Path(f"{n}.png"), key=str(n), guess="図", confidence=1 - n / 1e4)
        for n in range(10_000)
    ]
    monkeypatch.setattr("fslkit.apply.labelling.review.thumbnail", lambda *_: "")
    replace(labelling, photos=photos, teaching=[]).review(page.file)
    page.open()
    page.click("nav .group", 4)
    page.click("#confirm-page")
    page.click("#next")
    page.press(Keys.ENTER)
    page.reload()
    assert page.texts(".name") == [f"{n}.png" for n in range(9939, 9879, -1)]
    assert page.texts("#place") == ["61 to 120 of 10000"] and len(page.download("corrections")) == 61


def test_keys_after_the_mouse_do_not_pick_from_its_list(page, frozen, job):
    Classifier(frozen).fit("support").label("queries").review(page.file)
    page.open()
    Select(page.all("select")[0]).select_by_index(3)
    page.press(Keys.ARROW_UP, Keys.ARROW_RIGHT)
    page.browser.execute_script(
        "document.querySelectorAll('select')[1].focus()"
    )  # opened, and left as it was
    page.press(Keys.ARROW_LEFT, "n", "abc", Keys.ENTER)
    assert list(page.download("corrections").values()) == ["none of these"] and "abc" in page.texts(
        "nav .title"
    )
    page.press("l", Keys.ARROW_UP, Keys.ARROW_UP, Keys.ENTER)
    assert list(page.download("corrections").values()) == ["図"]
    page.click(".take-back")
    assert page.download("corrections") == {}


def test_two_rounds_with_answers_changed_and_taken_back(page, fslkit, job, model):
    fslkit("classify", "support", "queries", *model, "--review", "review.html", "--save", "mine")
    again = ["classify", "mine", "queries", "--save", "mine", "--review", "review.html"]
    again += ["--corrections", "downloads/corrections.csv", "--check", "downloads/checks.csv"]
    page.open()
    paths = list(page.shown())
    page.press("n", "a slip", Keys.ENTER, "4", "2", "2", "2", "g")
    place, checked = next((n, path) for n, path in enumerate(page.shown()) if path not in paths)
    page.press(Keys.ARROW_RIGHT * place, "0")
    seen = {}
    for _ in range(3):
        page.press("g")
        seen |= page.shown()
    assert seen[checked] == "none of these"  # in its class's group too
    assert page.download("checks") == {checked: "none of these"} and len(page.download("corrections")) == 4
    page.click("nav .group")
    page.press(Keys.ARROW_RIGHT, "3")  # after the download

    fslkit(*again)
    page.open()
    assert page.download("corrections")[paths[1]] == "図"
    page.click(".remove")
    page.click("nav .group", page.texts("nav .title").index("café, $x$"))
    page.click(".take-back", list(page.shown()).index(paths[2]))
    assert page.download("corrections") == {paths[1]: "図", paths[3]: "café, $x$"}

    fslkit(*again)
    page.open()
    assert "a slip" not in page.texts("nav .title") and len(page.download("corrections")) == 2
    fslkit("classify", "mine", "queries", "--sort-into", "sorted")
    folders = {copy.name: copy.parent.name for copy in list_pictures("sorted")}
    assert [folders[Path(path).name] for path in (paths[1], paths[3], checked)] == [
        "図",
        "café, $x$",
        "none of these",
    ]
    assert len(Classifier.load("mine").labels_) == 8 and "a slip" not in folders.values()


def test_no_reload_loses_an_answer(page, frozen, job):
    Classifier(frozen).fit("support").label("queries").review(page.file)
    page.open()
    for count in range(1, 11):
        page.press("1")
        page.open()
        assert page.texts("#corrections") == [f"Download corrections ({count})"]


def test_answers_belong_to_one_job(page, frozen, job):
    def review(*labels):
        Classifier(frozen).fit("support", *labels).label("queries").review(page.file)
        page.open()
        return page.texts("#corrections") + page.texts("nav .title")[2:]

    review()
    page.press("n", "mine", Keys.ENTER, "4")
    assert review(["yes", "no"] * 3) == ["Download corrections (0)", "no", "yes", "none of these"]
    Image.new("RGB", (9, 9), "red").save("support/図/one more.png")
    assert review()[::5] == ["Download corrections (1)", "mine"]


def test_no_class_s_name_breaks_within_a_word(page, frozen, job):
    names = ["mediumresidential", "Donaudampfschifffahrtsgesellschaftskapitän"]
    Classifier(frozen).fit("support", names * 3).label("queries").review(page.file)
    page.open()
    heights = page.texts(".label, .second, nav .title", "clientHeight")
    assert max(heights) < 30 and max(page.texts("article", "scrollWidth")) == max(
        page.texts("article", "clientWidth")
    )


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab that serves `tmp_path`, with room for a path."""
    pytest.importorskip("jupyterlab")
    token, own = secrets.token_hex(), tmp_path / ".jupyter"
    folders = ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR")
    variables = (
        os.environ | {f"JUPYTER_{name}": str(own / name) for name in folders} | {"JUPYTER_TOKEN": token}
    )
    options = (
        "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser --LabApp.news_url=None"
    )
    options += (
        " --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate --LabApp.extension_manager=readonly"
    )
    command = [sys.executable, "-m", "jupyterlab", *options.split()]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stderr=subprocess.DEVNULL) as server:
        try:
            (file,) = WebDriverWait(None, 180).until(lambda _: list(own.glob("*/jpserver-*-open.html")))
            port = pd.read_json(str(file).replace("-open.html", ".json"), typ="series")["port"]
            yield f"http://127.0.0.1:{port}/{{}}?token={token}"
        finally:
            server.terminate()


def test_in_jupyterlab(page, lab, frozen, job):
    fitted, browser = Classifier(frozen).fit("support"), page.browser
    fitted.label("queries").review(page.file)

    def copied():
        page.click("#corrections")
        text = page.texts("#csv", "value")[0]
        assert "Copy" in page.texts("#corrections")[0] and "Nothing is saved yet" in page.all("#copy")[0].text
        page.click("#copy-close")
        return text

    browser.get(lab.format("files/review.html"))  # in a tab of its own
    page.wait("nav .group")
    page.press("n", "mine", Keys.ENTER, "4")
    page.reload()
    assert page.all("#unsaved")[0].is_displayed()
    Path("pasted.csv").write_text(copied(), encoding="utf-8")
    assert "mine" in fitted.correct("pasted.csv", among="queries").classes_

    browser.get(lab.format("lab/tree/review.html"))  # in its viewer
    WebDriverWait(browser, 180).until(
        lambda _: page.wait(".jp-HTMLViewer") and not page.all("#jupyterlab-splash")
    )
    browser.execute_script("jupyterapp.commands.execute('htmlviewer:trust-html')")
    browser.switch_to.frame(page.wait(".jp-HTMLViewer iframe[sandbox*=allow-scripts]"))
    page.wait(".confirm").click()
    assert len(answers_in(io.StringIO(copied()))) == 1

    code = "import pathlib, fslkit.apply.labelling.review as r; r.show_page(pathlib.Path('review.html'))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=KERNEL)
    for answers in (2, 3):  # below a cell, with the viewer's answer, and again after JupyterLab is reloaded
        nbformat.write(notebook, f"{answers}.ipynb")
        browser.get(lab.format(f"lab/workspaces/{answers}/tree/{answers}.ipynb"))
        page.wait(".jp-Notebook")
        WebDriverWait(browser, 60).until(lambda _: browser.execute_script(KERNEL_IS_READY))
        browser.execute_script("jupyterapp.commands.execute('notebook:run-all-cells')")
        browser.switch_to.frame(page.wait(".jp-OutputArea iframe"))
        page.wait(".photo")
        page.click(".photo")
        page.press(Keys.ARROW_RIGHT * answers, "2")
        assert len(page.download("corrections")) == answers and not page.all("#unsaved")[0].is_displayed()
    browser.get("about:blank")
    browser.get_log("browser")  # JupyterLab's own
