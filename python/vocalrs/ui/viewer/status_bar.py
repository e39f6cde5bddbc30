"""The status bar, which runs each action and displays its errors and warnings."""

import logging
import warnings
from collections.abc import Callable

from bokeh.document import Document

import vocalrs

from ..._base.markup import escape_text
from .root_directory import RootDirectory
from .style import Action, create_div

_MAX_MESSAGE_LENGTH = 2000


class StatusBar:
    def __init__(self, document: Document, root_directory: RootDirectory) -> None:
        self._document, self.root_directory = document, root_directory
        self.widget = create_div("status", height=42, margin=0)
        self._message = ""

    def show_message(self, message: str, is_error: bool = False) -> None:
        self._message = self.root_directory.strip_root(message)[:_MAX_MESSAGE_LENGTH]
        css_class = "bad" if is_error else "good"
        self.widget.text = message and (
            f'<div role="status" class="message {css_class}">{escape_text(self._message)}</div>'
        )

    def run_action(self, action: Action) -> None:
        """Run `action`, and display its exceptions and warnings instead of raising them."""
        self._document.hold("combine")
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", vocalrs.VocalrsWarning)
                action()
            notes = (str(x.message) for x in caught if x.category is vocalrs.VocalrsWarning)
            new_notes = [
                x
                for x in dict.fromkeys(notes)
                if self.root_directory.strip_root(x) not in self._message
            ]
            if new_notes:
                self.show_message(
                    "\n".join([self._message, *(f"Note: {note}" for note in new_notes)]).strip()
                )
        except (vocalrs.VocalrsError, OSError) as error:
            self.show_message(f"Error: {error}", is_error=True)
        except Exception as error:
            logging.getLogger(__name__).exception("the viewer failed")
            self.show_message(
                f"Error: the viewer failed with {error!r}; please report it", is_error=True
            )
        finally:
            self._document.unhold()

    def wrap_action(self, action: Action, busy_message: str = "") -> Action:
        """Return a widget callback that runs `action`, and displays `busy_message` meanwhile."""

        def start_action() -> None:
            self.show_message(busy_message)
            if busy_message:
                # The message is sent to the page only after this callback returns.
                self._document.add_timeout_callback(lambda: self.run_action(finish_action), 20)
            else:
                self.run_action(action)

        def finish_action() -> None:
            self.show_message("")
            action()

        return start_action

    def throttle_action(self, action: Action, delay_ms: int) -> Callable[[], None]:
        """Return a callback that runs `action` once for all its calls within `delay_ms`.

        A drag sends a burst of changes, of which only the latest matters.
        """
        is_scheduled = False

        def run_scheduled_action() -> None:
            nonlocal is_scheduled
            is_scheduled = False
            self.run_action(action)

        def schedule_action() -> None:
            nonlocal is_scheduled
            if not is_scheduled:
                is_scheduled = True
                self._document.add_timeout_callback(run_scheduled_action, delay_ms)

        return schedule_action
