"""Makes the README's screenshot: `python -m docs.make_screenshot`.

The page, its server, the worker and the tools are real. Only the model's replies are scripted.
"""

import io
from contextlib import closing
from pathlib import Path

from PIL import Image

from benchmarks.bench import fresh_chi
from tests.support.model_server import call, run
from tests.support.web import PHONE, Web, chromium

SCREENSHOT = Path(__file__).with_name("web.png")
OLD = "    share = total // people\n    return [share] * people\n"
NEW = "    share, left = divmod(total, people)\n"
NEW += "    return [share + (n < left) for n in range(people)]\n"
PROJECT = {
    "money.py": f'def split(total, people):\n    """Each share, in cents."""\n{OLD}',
    "check.py": "from money import split\n\nassert sum(split(100, 3)) == 100\n",
}
EARLIER = ("Why is the March import slow?", "Write release notes", "List accounts with no owner")
ANSWER = """`split` dropped the remainder, so 100 cents over three people came to **99**.
Now money.py:3-4 hands out the leftover cents one at a time, and the check passes.

| Call | Before | After |
|---|---|---|
| `split(100, 3)` | 33, 33, 33 | 34, 33, 33 |
| `split(10, 4)` | 2, 2, 2, 2 | 3, 3, 2, 2 |
"""


def main():
    with fresh_chi() as chi, chromium() as browser, closing(Web(chi.workspace)) as web:
        chi.configure(hosts={"local": chi.config["hosts"]["test"]})
        chi.workspace = chi.home / "ledger"
        chi.workspace.mkdir()
        for name, text in PROJECT.items():
            (chi.workspace / name).write_text(text)
        for prompt in EARLIER:
            chi.say(earlier := chi.new(), prompt)
            chi.client.stop(earlier)
        check, edit = run("python3 -B check.py"), {"old_text": OLD, "new_text": NEW}
        steps = [check, call("read", path="money.py"), call("edit", path="money.py", **edit), check]
        chi.server.script = [*steps, ANSWER, run("git commit -am 'Share out every cent'")]
        session = chi.new(model="local:scripted")
        chi.say(session, "check.py fails. Find out why, and fix it.")

        size = {"width": 1280, "height": 740}
        page = browser.new_page(viewport=size, device_scale_factor=1.5)
        page.goto(web.link(f"/s/{session}"))
        page.click(".work > summary")
        page.keyboard.press("Control+.")
        page.wait_for_selector(".file .diff")
        page.focus(".composer textarea")
        desk = Image.open(io.BytesIO(page.screenshot()))

        web.post(f"sessions/{session}/command", line="/approve ask", wait=True)
        chi.ask(session, "Commit it")
        page.set_viewport_size(size | {"width": PHONE["width"]})
        page.emulate_media(color_scheme="dark")
        page.reload()
        page.wait_for_selector(".question .option:enabled")
        phone = Image.open(io.BytesIO(page.screenshot()))

    gap, edge = 30, 2
    both = Image.new("RGBA", (desk.width + gap + phone.width + 2 * edge, desk.height + 2 * edge))
    both.paste("#d4d4d0", (0, 0, desk.width + 2 * edge, both.height))
    both.paste(desk, (edge, edge))
    both.paste(phone, (both.width - phone.width, edge))
    both.save(SCREENSHOT, optimize=True)


if __name__ == "__main__":
    main()
