"""The live page in a real browser. The screenshots stay in pytest's temporary folder."""

import http.client
import signal
import time

from browser import Browser
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field
from pager import Receiver

ODD_NAME = '<img src=x onerror="document.title=1">&amp;'
PICTURES_SHOWN = "document.images.length > 0 && [...document.images].every(i => i.naturalWidth)"
FITS = "document.documentElement.scrollWidth <= innerWidth && innerWidth"


def test_a_shifter_sees_a_new_alert_and_follows_its_link(broker, tool, make_site, tmp_path):
    burst = Source(flux=0, ra=150, dec=-30.8, flares=[Flare(700, 200, flux=5e-10)])
    field = Field([Source(ODD_NAME, flux=0, ra=150, dec=-30), burst])
    night = Night(runs=1, run_length=900, features=False, start=time.time() // 60 * 60 - 900)
    messages = simulate_field(field, night)
    with Receiver() as webhook, Browser(tool("chromium"), tmp_path / "profile") as browser:
        site = make_site(broker, tables=f'[notices]\nwebhook = "http://{webhook.address}/"')
        site.send_messages(messages[:11])
        daemon = site.daemon().ready()
        browser.open(f"http://{daemon.address}/")
        daemon.wait_for(lambda: ODD_NAME in browser.text and "is healthy" in browser.text)
        assert "-304" not in browser.text and not browser.value(
            "!!document.querySelector('[onerror]')"
        )

        site.send_messages(messages[11:-1])
        sent = time.monotonic()
        alert = daemon.wait_for(lambda: webhook.requests)[0][1]
        daemon.wait_for(lambda: alert["target"] in browser.text)
        print(f"The alert showed {time.monotonic() - sent:.1f} s after its events were sent.")
        look(browser, daemon, tmp_path / "tonight")
        browser.open(alert["link"])
        daemon.wait_for(lambda: browser.value("location.href") == alert["link"])
        daemon.wait_for(lambda: alert["target"] in browser.text)
        look(browser, daemon, tmp_path / "episode")

        for path in ("/../a.toml", "/%2e%2e/a.toml", "//etc/passwd", "/notices/", "/a_b.png"):
            connection = http.client.HTTPConnection(daemon.address)
            connection.request("GET", path)
            assert connection.getresponse().status == 404, path
            connection.close()

        daemon.signal(signal.SIGSTOP)
        daemon.wait_for(lambda: "STALE" in browser.text)
        browser.screenshot(tmp_path / "stale.png")
        daemon.signal(signal.SIGCONT)
        daemon.wait_for(lambda: "STALE" not in browser.text)
        daemon.stop()


def look(browser, daemon, path):
    for width, height in ((1280, 1000), (390, 1400)):
        browser.resize(width, height)
        daemon.wait_for(lambda: browser.value(PICTURES_SHOWN))
        assert browser.value(FITS) == width
        browser.screenshot(path.with_name(f"{path.name}-{width}.png"))
