"""Headless Chromium, driven over WebDriver."""

import base64
import contextlib
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness import brokers, install
from harness.process import PATIENCE_S, HarnessError, background

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium does not start as root with its sandbox.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# The key under which WebDriver gives an element's id.
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


def programs() -> tuple[Path, Path]:
    return install.system_program("chromium", "chromium"), install.system_program("chromedriver", "chromium-driver")


def _call(method: str, url: str, body: Mapping[str, object] | None = None) -> Any:  # noqa: ANN401
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
            return json.load(reply)["value"]
    except urllib.error.HTTPError as error:
        raise HarnessError(f"{method} {url}: {json.load(error)['value']['message']}") from None


class Browser:
    def __init__(self, session: str) -> None:
        self._session = session

    def open(self, url: str) -> None:
        _call("POST", f"{self._session}/url", {"url": url})

    def text(self, selector: str = "body") -> str:
        """As it is rendered, with single spaces."""
        return " ".join(_call("GET", f"{self._find(selector)}/text").split())

    def shows(self, text: str) -> bool:
        """A page may be replaced while it is being read."""
        try:
            return text in self.text()
        except HarnessError:
            return False

    def count(self, selector: str) -> int:
        return len(_call("POST", f"{self._session}/elements", {"using": "css selector", "value": selector}))

    def style(self, selector: str, name: str) -> str:
        return str(_call("GET", f"{self._find(selector)}/css/{name}"))

    def follow(self, link: str) -> None:
        self.open(_call("GET", f"{self._find(link, 'link text')}/property/href"))

    def click(self, selector: str) -> None:
        _call("POST", f"{self._find(selector)}/click", {})

    def fill(self, field: str, text: str) -> None:
        element = self._find(f"input[name={field}]")
        _call("POST", f"{element}/clear", {})
        _call("POST", f"{element}/value", {"text": text})

    def scrolls_sideways(self) -> bool:
        whole, shown = (_call("GET", f"{self._find('html')}/property/{it}") for it in ("scrollWidth", "clientWidth"))
        return bool(whole > shown)

    def cookies(self) -> list[dict[str, object]]:
        return list(_call("GET", f"{self._session}/cookie"))

    def complaints(self) -> list[str]:
        """What the developer's console has had since the last call, such as a load that the page's policy forbids."""
        return [entry["message"] for entry in _call("POST", f"{self._session}/se/log", {"type": "browser"})]

    def emulate(self, scheme: str, width: int, height: int = 860) -> None:
        self._devtools("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", screen)

    def screenshot(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(base64.b64decode(_call("GET", f"{self._session}/screenshot")))

    def _devtools(self, command: str, parameters: Mapping[str, object]) -> None:
        _call("POST", f"{self._session}/goog/cdp/execute", {"cmd": command, "params": parameters})

    def _find(self, value: str, using: str = "css selector") -> str:
        found = _call("POST", f"{self._session}/element", {"using": using, "value": value})
        return f"{self._session}/element/{found[ELEMENT]}"


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    binary, driver = programs()
    with brokers.scratch_folder() as folder, background([driver, "--port=0"], folder / "driver.log") as process:
        port = brokers.await_line(process, folder / "driver.log", r"successfully on port (\d+)")[1]
        options = {"binary": str(binary), "args": [*FLAGS, f"--user-data-dir={folder / 'profile'}"]}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}}
        started = _call("POST", f"http://127.0.0.1:{port}/session", {"capabilities": {"alwaysMatch": wanted}})
        session = f"http://127.0.0.1:{port}/session/{started['sessionId']}"
        try:
            yield Browser(session)
        finally:
            _call("DELETE", session)
