"""How soon the app's pages come, and how long its run takes beside the same commands.

python benchmarks/app.py [TABLE.csv] [--runs 3]
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

ADULT = Path(__file__).parents[1] / "examples/adult.csv.gz"
PROGRAM = [sys.executable, "-m", "tabveil"]
WIDE = 500


class Browser:
    def __init__(self, address):
        self._origin = address.partition("/?")[0]
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        self.open(address.removeprefix(self._origin))

    def open(self, page, /, **fields):
        """The page that it leads to, and its text."""
        form = urllib.parse.urlencode(fields).encode() or None
        request = urllib.request.Request(self._origin + page, form, {"Origin": self._origin})
        with self._opener.open(request) as reply:
            return reply.url.removeprefix(self._origin), reply.read().decode()

    def project(self, table):
        url = self.open("/new", where="path", path=table, same="(others)")[0].rpartition("/")[0]
        self.open(f"{url}/ledger", cap=100, cap_delta=1e-7)
        self.open(f"{url}/people", people=50_000)
        self.open(f"{url}/budget", choice=1, delta=1e-9, logic="yes")
        return url

    def release(self, url):
        """From the click to the page of results, asking as often as the page does."""
        ticket = re.search(r'name="ticket" value="(.*?)"', self.open(f"{url}/review")[1])[1]
        start = time.perf_counter()
        run = self.open(f"{url}/review", ticket=ticket, confirm="yes")[0]
        while json.loads(self.open(f"{run}/progress")[1])["active"]:
            time.sleep(0.4)
        if "Real beside synthetic" not in self.open(run)[1]:
            raise SystemExit("The run failed.")
        return time.perf_counter() - start


def commands(table, folder):
    """The same release, card and audit."""
    files = ["--ledger", "l.json", "--save", "r.tvl", "--card", "c.html", "-o", "s.csv"]
    start = time.perf_counter()
    for line in (
        ["synth", table, "--epsilon", "1", *files],
        ["audit", table, "s.csv", "-o", "a.html", "--json", "a.json"],
    ):
        subprocess.run([*PROGRAM, *line], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def slowest_page(browser, folder):
    rows = [[f"q{i}" for i in range(WIDE)], *(["1"] * WIDE for _ in range(100))]
    (wide := folder / "wide.csv").write_text("\n".join(map(",".join, rows)))
    url, seconds = browser.project(wide), {}
    for page in ("data", "people", "columns", "analyses", "budget", "review", "hide"):
        start = time.perf_counter()
        browser.open(f"{url}/{page}")
        seconds[page] = time.perf_counter() - start
    return max(seconds.items(), key=lambda x: x[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=lambda x: Path(x).resolve(), default=ADULT)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        line, start = [*PROGRAM, "app", "--folder", scratch, "--no-browser"], time.perf_counter()
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as app:
            try:
                browser = Browser(app.stdout.readline().strip())
                print(f"First page: {time.perf_counter() - start:.2f} s after the command")
                url = browser.project(options.table)
                page, seconds = slowest_page(browser, Path(scratch))
                print(f"Slowest page with {WIDE} columns: {page}, {seconds:.2f} s")
                pairs = [
                    (browser.release(url), commands(options.table, scratch))
                    for _ in range(options.runs)
                ]
            finally:
                app.terminate()
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"A run: {ours:.1f} s, {ours / theirs:.2f} times the commands' {theirs:.1f} s")


if __name__ == "__main__":
    main()
