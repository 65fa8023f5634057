"""A tab with the same few actions in Chromium and in Firefox. Clicks and keys are real ones."""

import re
import time

from marionette_driver import By
from marionette_driver.keys import Keys

_SECONDS = 20
_SIZE = {"width": 1040, "height": 600}


class Tab:
    def until(self, expression, wanted=True):
        """Waits for a script's value."""
        deadline = time.monotonic() + _SECONDS
        while (found := self.value(expression)) != wanted:
            assert time.monotonic() < deadline, f"{expression} is {found!r}, not {wanted!r}"
            time.sleep(0.05)

    def shows(self, selector, text):
        self.until(f"document.querySelector({selector!r})?.textContent", text)

    def has_in_sight(self, selector):
        """Whether its middle is on the screen, and nothing lies over it."""
        self.until(
            f"""((node) => {{
                const box = node?.getBoundingClientRect();
                const middle = box && [box.x + box.width / 2, box.y + box.height / 2];
                return !!box && node.contains(document.elementFromPoint(...middle));
            }})(document.querySelector({selector!r}))"""
        )

    def clipboard(self):
        """By pasting it."""
        self.value("document.body.appendChild(document.createElement('textarea')).focus()")
        self.paste()
        self.until("document.activeElement.value !== ''")
        text = self.value("document.activeElement.value")
        self.value("document.activeElement.remove()")
        return text


class ChromiumTab(Tab):
    def __init__(self, page):
        page.set_viewport_size(_SIZE)
        self.open, self.click, self.value = page.goto, page.click, page.evaluate
        self.back, self.forward, self.reload = page.go_back, page.go_forward, page.reload
        self.press, self.type = page.keyboard.press, page.keyboard.type

    def paste(self):
        self.press("Control+v")


class FirefoxTab(Tab):
    def __init__(self, driver):
        driver.set_window_rect(**_SIZE)
        self._driver, self.open = driver, driver.navigate
        self.back, self.forward, self.reload = driver.go_back, driver.go_forward, driver.refresh

    def value(self, expression):
        return self._driver.execute_script(f"return {expression}")

    def click(self, selector):
        self._driver.find_element(By.CSS_SELECTOR, selector).click()

    def _keyboard(self):
        return self._driver.actions.sequence("key", "keyboard")

    def type(self, text):
        self._keyboard().send_keys(text).perform()

    def press(self, key):
        """By Playwright's name for it: PageDown is PAGE_DOWN here."""
        self.type(getattr(Keys, re.sub(r"\B(?=[A-Z])", "_", key).upper()))

    def paste(self):
        self._keyboard().key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
